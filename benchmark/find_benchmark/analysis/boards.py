"""Grouping results into boards. Only measurements with the same protocol, tested on the very same images, share one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tqdm import tqdm

from find_hf.data import table_order

from ..run.header import POOLED, Header
from ..run.results import Result
from ..run.tracks import TRACKS, track_order
from .cells import Cell
from .measurements import Measurement
from .published import GENIMAGE
from .titles import titles

progress = partial(tqdm, delay=1, mininterval=1)


def measure(results: Iterable[Result]) -> list[Cell]:
    cells = []
    for result in progress(sorted(results, key=lambda result: _order(result.header)), "Resampling", unit="cell"):
        cells.append(Cell.read(result))
        _ = cells[-1].images.replicates
    return cells


def _order(header: Header) -> tuple[Any, ...]:
    detector = header.detector
    who = (detector.kind == "control", detector.title, detector.seed or 0, table_order(detector.train_subset))
    return (header.data, *who, track_order(header.track), table_order(header.test_subset), header.key)


@dataclass
class Board:
    name: str  # That of its data, with a hash if other data has the same.
    train_subsets: tuple[str, ...]  # Empty for finished models.
    tests: tuple[tuple[str, str], ...]  # Each test subset and its revision.
    complete: bool
    measurements: list[Measurement] = field(default_factory=list)

    @property
    def header(self) -> Header:
        return self.measurements[0].cells[0].header

    @property
    def test_subsets(self) -> list[str]:
        return [subset for subset, _ in self.tests]

    @property
    def tracks(self) -> list[str]:
        return sorted({m.track for m in self.measurements}, key=track_order)

    @property
    def titles(self) -> list[str]:
        return list(dict.fromkeys(m.title for m in self.measurements))

    @property
    def official(self) -> bool:
        """Whether the test images are all of GenImage's. That does not depend on who was tested."""
        whole = {cell.header.test_subset for m in self.measurements for cell in m.cells if cell.header.official}
        return whole == set(self.test_subsets) == set(GENIMAGE)

    @property
    def pooled(self) -> bool:
        """Subsets that share their real images are unbalanced, so their headline is over all images together."""
        return any(cell.shares_real_images for cell in self.measurements[0].cells)

    def measurement(self, title: str, track: str) -> Measurement | None:
        return next((m for m in self.measurements if (m.title, m.track) == (title, track)), None)

    def add(self, title: str, track: str, cells: list[Cell]) -> None:
        if measurement := self.measurement(title, track):
            measurement.cells.extend(cells)
        else:
            self.measurements.append(Measurement(title, track, list(cells)))


def build_boards(cells: Sequence[Cell]) -> list[Board]:
    title_of, names = titles(cells), _data_names(cells)
    groups: dict[tuple[Any, ...], list[Cell]] = defaultdict(list)
    for cell in cells:
        header = cell.header
        data = header.data_id, header.max_test_samples, header.test_part
        who = title_of[cell], header.detector.seed, header.detector.train_subset == POOLED
        groups[data, *who, header.track].append(cell)
    # A matrix holds the protocol of each training subset. It is shown for SD 1.4, and where others trained on it alone.
    alone = {"sd14"} | {next(iter(own)) for group in groups.values() if len(own := _train_subsets(group)) == 1}

    boards: dict[tuple[Any, ...], Board] = {}
    controls = []
    # Measurements on real images alone come last, to join the board of the subsets that those images are from.
    for (data, title, *_, track), group in sorted(groups.items(), key=lambda item: real_only(item[0][-1])):
        for part in _by_revision(group):
            if part[0].header.detector.kind == "control":
                controls.append((data, Measurement(part[0].header.detector.title, track, part)))
                continue
            for selection in _protocols(part, alone):
                board = _board_for(names[data[0]], selection)
                key = (data, board.train_subsets, board.tests, board.complete or title)
                if real_only(track):
                    key = next(
                        (k for k, b in boards.items() if k[:2] == key[:2] and _has_same_tests(b, board, title)), key
                    )
                boards.setdefault(key, board).add(title, track, selection)
    _add_to_finished_boards(boards)
    for key, board in boards.items():
        _add_controls(board, [measurement for data, measurement in controls if data == key[0]])
    return sorted(boards.values(), key=lambda b: (b.name, -len(b.train_subsets), -len(b.tests), -len(b.measurements)))


def real_only(track: str) -> bool:
    return track in TRACKS and bool(TRACKS[track].grain)


def _data_names(cells: Sequence[Cell]) -> dict[str, str]:
    names = {cell.header.data_id: cell.header.data for cell in cells}
    return {id: f"{name} [{id[:6]}]" if [*names.values()].count(name) > 1 else name for id, name in names.items()}


def _train_subsets(cells: list[Cell]) -> set[str]:
    return {cell.header.detector.train_subset for cell in cells if cell.header.detector.kind == "method"}


def _has_same_tests(other: Board, board: Board, title: str) -> bool:
    return other.test_subsets == board.test_subsets and title in other.titles


def _by_revision(cells: list[Cell]) -> list[list[Cell]]:
    """Keep apart subsets that have the same name and other images, and take each model's cell once."""
    parts: list[tuple[dict[str, str], dict[tuple[str, str], Cell]]] = []
    for cell in cells:
        subset, revision = cell.header.test_subset, cell.header.data_revision
        part = next((part for part in parts if part[0].get(subset, revision) == revision), None)
        if part is None:
            parts.append(part := ({}, {}))
        part[0][subset] = revision
        part[1].setdefault((cell.header.detector.train_subset, subset), cell)
    return [list(members.values()) for _, members in parts]


def _protocols(cells: list[Cell], alone: set[str]) -> Iterator[list[Cell]]:
    yield cells
    if len(trained := _train_subsets(cells)) > 1:
        for subset in sorted(trained & alone):
            yield [cell for cell in cells if cell.header.detector.train_subset == subset]


def _board_for(name: str, cells: list[Cell]) -> Board:
    trained = sorted(_train_subsets(cells), key=table_order)
    tests = sorted({(c.header.test_subset, c.header.data_revision) for c in cells}, key=lambda t: table_order(t[0]))
    return Board(name, tuple(trained), tuple(tests), len(cells) == max(len(trained), 1) * len(tests))


def _add_to_finished_boards(boards: dict[tuple[Any, ...], Board]) -> None:
    """A model that was trained elsewhere, on a declared subset, came finished. So it stands with those too."""
    for key, board in list(boards.items()):
        if len(board.train_subsets) == 1 and (finished := boards.get((key[0], (), *key[2:]))):
            declared = [m for m in board.measurements if m.detector.came_finished]
            declared = [m for m in declared if m.title not in finished.titles]
            finished.measurements += declared
            if len(declared) == len(board.measurements):
                del boards[key]


def _add_controls(board: Board, controls: list[Measurement]) -> None:
    for track in board.tracks:
        first = next(m for m in board.measurements if m.track == track)
        tests = {(cell.header.test_subset, cell.header.data_revision) for cell in first.cells}
        for control in controls:
            cells = [c for c in control.cells if (c.header.test_subset, c.header.data_revision) in tests]
            if control.track == track and len(cells) == len(tests):
                board.add(control.title, track, cells)
                break
