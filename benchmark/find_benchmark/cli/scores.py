"""`import` and `pack`: scores that were made elsewhere, and scores in their compact form."""

from pathlib import Path
from typing import Annotated

import typer

from find_hf.cli import Column, Labels, RealImages, common, open_with_options
from find_hf.errors import UsageError

from . import options
from .run import begin, finish


def import_scores(
    scores: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="The output of find-hf detect, or a CSV of path and score."),
    ],
    data: common.Data,
    name: Annotated[str, typer.Option(help="The detector's name in the tables.")],
    output: options.Output,
    track: Annotated[str, typer.Option(help="The track that the images went through before they were scored.")] = "raw",
    trained_on: Annotated[str | None, typer.Option(help=options.TRAINED_ON)] = None,
    test_on: options.TestOn = None,
    max_test_samples: options.MaxTestSamples = None,
    test_part: options.TestPart = None,
    column: Column = None,
    labels: Labels = None,
    real_images: RealImages = None,
) -> None:
    """Enter scores that were made elsewhere, from 0 (real) to 1 (generated). Tables mark them as imported."""
    from find_hf.training import Hardware

    from ..run import runner
    from ..run.detectors import declared
    from ..run.importing import imported
    from ..run.plan import Plan
    from ..run.tracks import get_track

    if not name.strip():
        raise UsageError("--name must not be empty.")
    plan = Plan(
        open_with_options(data, column, labels, real_images),
        test_on=test_on or (),
        tracks=[get_track(track)],
        max_test_samples=max_test_samples,
        test_part=test_part,
    )
    begin(plan)
    runnable = declared(imported(scores, name, plan, Path(data)), name, trained_on, plan.data)
    finish(runner.Evaluation(plan, output, Hardware("cpu", "fp32")).carry_out([runnable]))


def pack(
    results: options.Results,
    output: Annotated[Path, typer.Option(dir_okay=False, help="The .parquet file. Results already in it are kept.")],
    without: Annotated[list[str] | None, typer.Option(help="Leave out the detector of this name.")] = None,
) -> None:
    """Pack results into one Parquet file, which reads like a folder, and write its table beside it as CSV."""
    table = output.with_suffix(".csv")
    if output.suffix != ".parquet":
        raise UsageError("--output must end in .parquet.")
    if table.exists() and not output.exists():
        raise UsageError(f"{table} would be replaced. Move it away, or choose another --output.")

    from find_hf.disk import replacing

    from ..analysis.boards import measure
    from ..report import render
    from ..run.results import read_results
    from ..run.score_files import write_packed

    stored = read_results(*[output] * output.exists(), *results)
    names = {result.header.detector.name for result in stored}
    if unknown := [name for name in without or () if name not in names]:
        raise UsageError(f"There is no detector {unknown[0]!r}. There are: {', '.join(sorted(names))}.")
    if not (kept := [result for result in stored if result.header.detector.name not in (without or ())]):
        raise UsageError("--without leaves nothing to pack.")
    text = render(measure(kept), "csv")
    write_packed(output, kept)
    with replacing(table) as staged:
        staged.write_text(text, encoding="utf-8", newline="\n")
    print(output, table, sep="\n")
