"""The ranking, and the comparison of two detectors. Both test a gap on the very same images."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from find_hf.errors import UsageError

from ..analysis.boards import Board, real_only
from ..analysis.measurements import Measurement, paired_difference
from ..analysis.statistics import FIGURES, LOWER_IS_BETTER, METRICS
from ..run.tracks import track_title
from .document import MISSING, Table, Value, number, percent
from .focus import Focus
from .grid import Column, grid, unscored_value, with_unscored
from .wording import CONTROL, board_title, name_of, trained_on


def ranking(focus: Focus) -> Iterator[Table]:
    """One for each track, since a gap that is real on one may be chance on another."""
    tracks = [focus.track] if focus.track else dict.fromkeys([*focus.tracks, *focus.board.tracks])
    return (_ranking(replace(focus, track=track)) for track in tracks)


def ranks_of(focus: Focus) -> dict[Measurement, int]:
    """On the first track, from the best down. The control has none."""
    board, metric = focus.board, focus.ranked_by
    measurements = (m for title in focus.titles if (m := board.measurement(title, focus.tracks[0])))
    sign = -1 if metric in LOWER_IS_BETTER else 1
    figures = {m: m.figure(metric, board.pooled) for m in measurements if not m.is_control}
    values = {m: sign * figure.value for m, figure in figures.items() if figure.known}
    return {m: 1 + sum(other - value > 1e-12 for other in values.values()) for m, value in values.items()}


def _ranking(focus: Focus) -> Table:
    board, metric, (track,) = focus.board, focus.ranked_by, focus.tracks
    measurements = [measurement for title in focus.titles if (measurement := board.measurement(title, track))]
    metrics = dict.fromkeys([metric, *["caught"] * (not real_only(track)), "flagged"])
    figures = grid(focus, "", "", [Column(FIGURES[name], track, name, board.pooled) for name in metrics])
    row_of = {m.title: row for m, row in zip(measurements, figures.rows, strict=True)}

    sign, rank_of = -1 if metric in LOWER_IS_BETTER else 1, ranks_of(focus)
    ranked, ranks = list(rank_of), list(rank_of.values())
    rows = []
    for place, measurement in enumerate(ranked):
        name, figure, *rest, unscored = row_of.pop(measurement.title)
        pairs = [(measurement, lower)[::sign] for lower in ranked[place + 1 :]]
        leads = [paired_difference(better, worse, metric, board.pooled) for better, worse in pairs]
        beaten = [rank for rank, lead in zip(ranks[place + 1 :], leads, strict=True) if lead.low > 0]
        gaps = [Value(_spans(beaten)), percent(leads[0], interval=True, signed=True)] if leads else [MISSING] * 2
        rows.append(
            [number(ranks[place], "d"), name, figure, *gaps, *rest, Value(trained_on(measurement, 5)), unscored]
        )
    for title, (name, figure, *rest, unscored) in row_of.items():
        source = trained_on(next(m for m in board.measurements if m.title == title), 5)
        rows.append([MISSING, name, figure, MISSING, MISSING, *rest, Value(source), unscored])

    _, first, *headings, _ = figures.columns
    columns = ["Rank", "Detector", first, "Clearly ahead of", "Lead over next", *headings, "Trained on"]
    note = (
        "Clearly ahead means that the gap is real by the paired test: on the same images, the 95% interval of the "
        "difference excludes 0. Any other gap may be chance. "
    ) + CONTROL * any(m.is_control for m in measurements)
    title = f"Ranking by {FIGURES[metric]} {focus.averaging}, on the track {track_title(track)}"
    return with_unscored(Table(title, columns, rows, note.strip(), "ranking"))


def _spans(ranks: list[int]) -> str:
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(sorted(set(ranks))), lambda p: p[1] - p[0])]
    text = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"rank{'s' * (len(set(ranks)) > 1)} {text}" if ranks else "none"


def find_detector(boards: Sequence[Board], wanted: str) -> str:
    """The title of the detector that has this name in the tables, or this text in its name."""
    names = {m.title: m.title for board in boards for m in board.measurements}
    for board in boards:
        for title in board.titles:
            own = [m for m in board.measurements if m.title == title]
            for measurements in (own, own[:1], [m for m in own if m.track in Focus(board).tracks] or own):
                names.setdefault(name_of(measurements), title)
    typed = wanted.replace("\\", "").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()
    if exact := names.get(wanted) or names.get(typed):
        return exact
    found = list(dict.fromkeys(title for name, title in names.items() if typed.casefold() in name.casefold()))
    if len(found) > 1:
        raise UsageError(f"{wanted!r} is part of several names: {'; '.join(found)}.")
    if not found:
        raise UsageError(f"No detector is called {wanted!r}. There are: {'; '.join(dict.fromkeys(names.values()))}.")
    return found[0]


def comparison_tables(boards: Sequence[Board], first: str, second: str, metrics: Sequence[str] = ()) -> Iterator[Table]:
    first, second = find_detector(boards, first), find_detector(boards, second)
    metrics = metrics or list(METRICS)
    shared = [board for board in boards if first in board.titles and second in board.titles]
    if not shared:
        raise UsageError(f"{first} and {second} were not tested on the same images under the same protocol.")
    for board in shared:
        rows = [
            row
            for track in board.tracks
            if (a := board.measurement(first, track)) and (b := board.measurement(second, track))
            for row in _differences(a, b, metrics, board.pooled)
        ]
        note = (
            f"Percentage points {Focus(board).averaging}, with paired 95% intervals over test images. "
            "One that holds 0 shows no difference."
        )
        title = f"{first} minus {second}. {board_title(board)}"
        columns = ["Track", "Seeds", *(FIGURES[name] for name in metrics)]
        yield with_unscored(Table(title, columns, rows, note))


def _differences(
    first: Measurement, second: Measurement, metrics: Sequence[str], pooled: bool
) -> Iterator[list[Value]]:
    pairs = [(", ".join(map(str, sorted({*first.seeds, *second.seeds}))), first, second)]
    if len(first.seeds) > 1 and first.seeds == second.seeds:
        pairs += [(str(seed), first.only(seed=seed), second.only(seed=seed)) for seed in first.seeds]
    for seeds, a, b in pairs:
        figures = [percent(paired_difference(a, b, name, pooled), interval=True, signed=True) for name in metrics]
        yield [Value(track_title(first.track)), Value(seeds), *figures, unscored_value(a, b)]
