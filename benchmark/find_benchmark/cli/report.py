"""The commands that read stored scores, and the figure that needs none."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from find_hf.errors import UsageError

from . import options


def _only_one(option: str, values: list[str] | None) -> str | None:
    """Other commands take several of these, so a second one must not silently replace the first."""
    if values and len(set(values)) > 1:
        raise UsageError(f"table takes one {option}, not {' and '.join(values)}.")
    return values[0] if values else None


def table(
    sources: options.Results,
    format: Annotated[Literal["markdown", "csv", "json", "latex", "html"], typer.Option()] = "markdown",
    tables: Annotated[
        list[str] | None,
        typer.Option(
            "--table",
            help="Only this table: ranking, summary, pooled, means, paper, generators, kinds, tracks, matrices, "
            "metrics or detectors. LaTeX gives summary by default.",
        ),
    ] = None,
    metrics: Annotated[
        list[str] | None, typer.Option("--metric", help="The metric to show and rank by, such as auc or caught.")
    ] = None,
    tracks: Annotated[list[str] | None, typer.Option("--track", help="Only this track.")] = None,
    board: Annotated[int | None, typer.Option(min=1, help="Only this board, counted from 1.")] = None,
    means: Annotated[bool, typer.Option("--means", help="For CSV: the means and intervals, not each cell.")] = False,
    label: Annotated[str | None, typer.Option(help="For LaTeX: the table's label.")] = None,
    no_intervals: Annotated[bool, typer.Option("--no-intervals", help="For LaTeX: leave them out.")] = False,
    package: options.Package = None,
) -> None:
    """Print the leaderboard of the scores in each DIR together."""
    metric, track = _only_one("--metric", metrics), _only_one("--track", tracks)
    for option, given, formats in (
        ("--table", tables, ("markdown", "latex", "html")),
        ("--metric", metric, ("markdown", "latex", "html")),
        ("--means", means, ("csv", "json")),
        ("--label", label, ("latex",)),
        ("--no-intervals", no_intervals, ("latex",)),
        ("--package", package, ("html",)),
    ):
        if given and format not in formats:
            raise UsageError(f"{option} needs --format {' or '.join(formats)}.")

    from ..analysis.boards import measure
    from ..report import Choice, Whereabouts, render
    from ..run.results import read_results

    whereabouts = Whereabouts(package, tuple(source.resolve().name for source in sources))
    choice = Choice(tables or (), metric, track, board, means, label, not no_intervals, whereabouts)
    print(render(measure(read_results(*sources)), format, choice), end="")


def compare(
    sources: options.Results,
    first: Annotated[str, typer.Argument(help="A detector as the tables name it, or a part that no other name has.")],
    second: Annotated[str, typer.Argument(help="The detector to subtract.")],
    metrics: Annotated[list[str] | None, typer.Option("--metric", help="Only this metric, such as auc.")] = None,
) -> None:
    """Compare two detectors on the same images, with paired intervals."""
    from ..analysis.boards import build_boards, measure
    from ..analysis.statistics import FIGURES
    from ..report import check_names
    from ..report.markdown import markdown_tables
    from ..report.ranking import comparison_tables
    from ..run.results import read_results

    check_names("metric", metrics or (), FIGURES)
    boards = build_boards(measure(read_results(*sources)))
    print(markdown_tables(list(comparison_tables(boards, first, second, metrics or ()))))


def agreement(sources: options.Results) -> None:
    """Compare each precision with fp32: the change in AUC, and the share of verdicts that differ."""
    from ..report.agreement import agreement_table
    from ..report.markdown import markdown_table
    from ..run.results import read_results

    print(markdown_table(agreement_table(read_results(*sources))))


def mixture(
    output: Annotated[Path, typer.Option(dir_okay=False, help="The picture to write.")] = Path("mixture.png"),
) -> None:
    """Draw the paper's Figure 3: a mixture gets easier to fit as its variances grow."""
    from ..report.figures import draw_mixture

    output.parent.mkdir(parents=True, exist_ok=True)
    for noise, error in draw_mixture((0, 0.5, 1), output).items():
        print(f"noise {noise:g}: mean squared error {error:.2e}")
