"""One self-contained page: sortable tables, heat maps and curves, with nothing fetched from elsewhere."""

import shlex
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..analysis.boards import Board
from ..analysis.statistics import FIGURES, LOWER_IS_BETTER
from .document import Curves, Section, Table
from .joining import Whereabouts, commands
from .wording import BUDGET_TERMS, METRIC_TERMS, track_terms

# Okabe and Ito's colours, which stay apart under colour blindness, on white and on black.
_COLORS = ("#1683cc", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_DASHES = ("none", "7 3", "2 3")
_MARKERS = (
    "M-4-4h8v8h-8z",
    "M0-5.5l5 9h-10z",
    "M0-5.5l5.5 5.5-5.5 5.5-5.5-5.5z",
    "M0 5.5l5-9h-10z",
    "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
)


@dataclass(frozen=True)
class _LineStyle:
    color: str
    dashes: str
    marker: str


def _line_styles(section: Section) -> dict[str, _LineStyle]:
    """A detector looks the same in every chart, and no two of the first ninety look alike. The control is grey."""
    controls = {value.text for table in section.tables for row in table.rows for value in row if value.control}
    names = dict.fromkeys(name for curves in section.curves for name in curves.lines)
    return {
        name: _LineStyle("#888888", "1 4", "M-3-3h6v6h-6z")
        if name in controls
        else _LineStyle(_COLORS[index % 6], _DASHES[index // 6 % 3], _MARKERS[index % 5])
        for index, name in enumerate(names)
    }


def _levels(curves: Curves) -> range:
    """The marks of the vertical axis, which spans no more than the figures need."""
    values = [value for line in curves.lines.values() for value in line if value is not None] or [0, 100]
    step = next(step for step in (2, 5, 10, 20) if max(values) - min(values) <= 5 * step)
    top = max(min(int(max(values) // step + 1) * step, 100), step)
    return range(min(int(min(values) // step) * step, top - step), top + 1, step)


def _heat(value: float) -> str:
    """Clear at chance, blue above it and orange below."""
    return f"hsl({210 if value >= 50 else 25} 85% 50% / {0.6 * min(abs(value - 50) / 50, 1):.2f})"


def _rises_first(table: Table, column: int) -> bool:
    """Whether the first click on a heading sorts upwards, so that the best come first."""
    errors = (*(FIGURES[metric] for metric in LOWER_IS_BETTER), "Unscored")
    is_error = table.title.startswith(errors) or table.columns[column].rpartition(": ")[2] in (*errors, "Rank")
    return is_error or not table.is_numeric(column)


def to_html(
    boards: Sequence[tuple[Board, Section]],
    published: Sequence[Section],
    downloads: Mapping[str, str],
    whereabouts: Whereabouts,
) -> str:
    tracks = dict.fromkeys(track for board, _ in boards for track in board.tracks)
    environment = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        heat=_heat, pens=_line_styles, levels=_levels, rises_first=_rises_first, shell=shlex.join
    )
    page = environment.get_template("page.html").render(
        boards=[section for _, section in boards],
        joining=[list(commands(board)) for board, _ in boards],
        whereabouts=whereabouts,
        published=published,
        terms={"Metrics": METRIC_TERMS, "Tracks": track_terms(tracks), "Budgets": BUDGET_TERMS},
        downloads={name: b64encode(text.encode()).decode() for name, text in downloads.items()},
        date=datetime.now(UTC).date().isoformat(),
        version=version("find-hf"),
    )
    return page + "\n"
