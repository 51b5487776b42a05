"""The leaderboard in each format, from stored scores."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from find_hf.errors import UsageError

from ..analysis.boards import build_boards, measure, progress
from ..analysis.cells import Cell
from ..analysis.statistics import FIGURES
from ..run.results import Result
from .document import Table
from .focus import Focus
from .html import to_html
from .joining import Whereabouts
from .latex import to_latex
from .markdown import to_markdown
from .measured import TABLES, board_section, why_empty
from .records import cell_record, mean_records, to_csv, to_json
from .reference import published_section
from .wording import board_title

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """The options of `find-bench table`. `board` counts from 1."""

    tables: Sequence[str] = ()
    metric: str | None = None
    track: str | None = None
    board: int | None = None
    means: bool = False
    label: str | None = None
    intervals: bool = True
    whereabouts: Whereabouts = field(default_factory=Whereabouts)

    def __post_init__(self) -> None:
        check_names("table", self.tables, TABLES)
        check_names("metric", [self.metric] if self.metric else [], FIGURES)


def check_names(what: str, names: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"There is no {what} {unknown[0]!r}. Choose from: {', '.join(known)}.")


def render(cells: Sequence[Cell], format: str, choice: Choice | None = None) -> str:
    choice = choice or Choice()
    if format == "csv" and not (choice.means or choice.board or choice.track):
        return to_csv([cell_record(cell) for cell in cells])
    focuses = _focuses(cells, choice)
    if choice.board:
        on_board = {cell.images for focus in focuses for m in focus.board.measurements for cell in m.cells}
        cells = [cell for cell in cells if cell.images in on_board]
    cells = [cell for cell in cells if choice.track in (None, cell.header.track)]
    if format == "csv":
        return to_csv([*(mean_records(focuses) if choice.means else map(cell_record, cells))])
    if format == "json":
        return to_json(cells, focuses)

    keys = choice.tables or ["summary"] * (format == "latex")
    boards = [(focus.board, section) for focus in focuses if (section := board_section(focus, keys)).tables]
    sections = [section for _, section in boards]
    empty = [key for key in keys if not any(any(TABLES[key](focus)) for focus in focuses)]
    reasons = "\n".join(f"These results give no table {key!r}. {why_empty(key, focuses)}" for key in empty)
    if keys and not sections:
        raise UsageError(reasons)
    if reasons:
        logger.warning("%s", reasons)
    if format == "latex":
        # A table that exists for several tracks or metrics is given for the first. Matrices are one to a detector.
        firsts = [replace(section, tables=_first_of_each(section.tables)) for section in sections]
        return to_latex(firsts, choice.label, choice.intervals)
    published = [] if keys else [published_section()]
    if format == "markdown":
        return to_markdown([*sections, *published])
    downloads = {"means": to_csv([*mean_records(focuses)]), "cells": to_csv([*map(cell_record, cells)])}
    return to_html(boards, published, downloads, choice.whereabouts)


def summary(results: Iterable[Result]) -> str:
    """The few tables that end a run, in Markdown."""
    focuses = _focuses(measure(results), Choice())
    return to_markdown([board_section(focus, ["summary", "tracks", "detectors"]) for focus in focuses])


def _focuses(cells: Sequence[Cell], choice: Choice) -> list[Focus]:
    boards = build_boards(cells)
    if choice.board:
        if choice.board > len(boards):
            listed = "".join(f"\n{number}. {board_title(board)}" for number, board in enumerate(boards, start=1))
            raise UsageError(f"There is no board {choice.board}. There are:{listed}")
        boards = [boards[choice.board - 1]]
    if choice.track:
        tracks = dict.fromkeys(track for board in boards for track in board.tracks)
        if not (boards := [board for board in boards if choice.track in board.tracks]):
            raise UsageError(f"Nothing was scored on the track {choice.track!r}. There are: {', '.join(tracks)}.")
    pooled = [images for board in boards if board.pooled for m in board.measurements for images in m.by_model]
    for images in progress(pooled, "Resampling all images together", unit="model"):
        _ = images.replicates
    return [Focus(board, choice.metric, choice.track) for board in boards]


def _first_of_each(tables: list[Table]) -> list[Table]:
    keys = [table.key for table in tables]
    return [table for index, table in enumerate(tables) if table.key == "matrices" or table.key not in keys[:index]]
