"""The tables and curves of a board."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from ..analysis.boards import real_only
from ..analysis.statistics import FIGURES, LOWER_IS_BETTER, METRICS
from ..run.tracks import track_title
from .document import MISSING, Curves, Section, Table, Value, percent
from .focus import Focus
from .grid import Column, grid, name_value, unscored_value, with_unscored
from .joining import about
from .ranking import ranking
from .reference import PAPERS_SETTING, beside_the_paper, unlike_the_paper
from .wording import UNITS, board_title, budget, data_note, track_note, trained_on

_CURVES = {
    "Resaving": ["raw", "jpeg96", "matched", "resaved"],
    "Resolution": ["raw", "lr112", "lr64"],
    "JPEG": ["raw", "jpeg65", "jpeg30"],
    "Blur": ["raw", "blur3", "blur5"],
    "Grain": ["raw", "grain5", "grain10", "grain20"],
}


def _side_by_side(tracks: Iterable[str], metrics: list[str], pooled: bool) -> list[Column]:
    return [Column(f"{track_title(t)}: {FIGURES[metric]}", t, metric, pooled) for t in tracks for metric in metrics]


def summary(focus: Focus) -> Iterator[Table]:
    """The board's headline figures, with the main tracks side by side."""
    yield from (all_images if focus.board.pooled else means)(focus)


def all_images(focus: Focus) -> Iterator[Table]:
    columns = _side_by_side(focus.tracks, focus.metrics("auc", "caught", "flagged"), pooled=True)
    note = f"Each image counts once. {track_note(focus.tracks)}"
    yield grid(focus, "pooled", "Summary over all images together", columns, note)


def means(focus: Focus) -> Iterator[Table]:
    metrics = focus.metrics(focus.accuracy, "real_accuracy", "generated_accuracy", "auc")
    columns = _side_by_side(focus.tracks, metrics, pooled=False)
    if not focus.metric:
        columns = [replace(column, interval=column.metric in (focus.accuracy, "auc")) for column in columns]
    title = "Mean over the subsets" if focus.board.pooled else "Summary"
    yield grid(focus, "means", title, columns, f"Each subset weighs the same. {track_note(focus.tracks)}")


def by_generator(focus: Focus) -> Iterator[Table]:
    board = focus.board
    sizes = [(name, board.measurements[0].only(test_subset=name).cells[0].images.labels) for name in focus.subsets]
    counts = ", ".join(f"{name} {labels.sum() if board.pooled else len(labels):,}" for name, labels in sizes)
    note = f"Generated images, each against the shared real ones: {counts}." if board.pooled else f"Images: {counts}."
    for metric in focus.metrics(*(("caught", "auc") if board.pooled else ("accuracy",))):
        for track in focus.tracks:
            columns = [Column(subset, track, metric, subset=subset) for subset in focus.subsets]
            title = f"{FIGURES[metric]} by {'generator' if board.pooled else 'test subset'}, {track_title(track)}"
            yield grid(focus, "generators", title, [*columns, Column("Mean", track, metric)], note)


def by_kind(focus: Focus) -> Iterator[Table]:
    counts = focus.kinds
    note = f"Real images: {', '.join(f'{kind} {count:,}' for kind, count in counts.items())}."
    for track in focus.tracks if counts else ():
        columns = [Column(kind, track, "flagged", kind=kind) for kind in counts]
        title = f"Flagged by kind of real picture, {track_title(track)}"
        yield grid(focus, "kinds", title, [*columns, Column("All", track, "flagged", pooled=True)], note)


def other_tracks(focus: Focus) -> Iterator[Table]:
    board = focus.board
    tracks = [focus.track] if focus.track else [track for track in board.tracks if track not in focus.tracks]
    columns = [
        column for track in tracks for column in _side_by_side([track], _track_metrics(focus, [track]), board.pooled)
    ]
    if columns:
        yield grid(focus, "tracks", f"Other tracks, {focus.averaging}", columns, track_note(tracks))


def _track_metrics(focus: Focus, tracks: list[str]) -> list[str]:
    return focus.metrics("flagged") if any(map(real_only, tracks)) else focus.metrics(focus.accuracy, focus.ranked_by)


def matrices(focus: Focus) -> Iterator[Table]:
    board, (metric,) = focus.board, focus.metrics(focus.accuracy)
    for measurement in board.measurements:
        if len(board.train_subsets) > 1 and not measurement.is_control and measurement.track in focus.tracks:
            rows = []
            for name in board.train_subsets:
                model = measurement.only(train_subset=name)
                parts = [*(model.only(test_subset=subset) for subset in board.test_subsets), model]
                rows.append([Value(name), *(percent(part.figure(metric)) for part in parts), unscored_value(model)])
            title = f"Matrix of {name_value([measurement]).text}, {track_title(measurement.track)}"
            note = f"{FIGURES[metric]} of the model trained on the row's subset, tested on the column's."
            columns = ["Trained on", *board.test_subsets, "Mean"]
            yield with_unscored(Table(title, columns, rows, note, "matrices", heat=metric not in LOWER_IS_BETTER))


def all_metrics(focus: Focus) -> Iterator[Table]:
    for track in focus.tracks:
        columns = [Column(name, track, metric, focus.board.pooled) for metric, name in METRICS.items()]
        yield grid(focus, "metrics", f"All metrics {focus.averaging}, {track_title(track)}", columns)


def detectors(focus: Focus) -> Iterator[Table]:
    rows = []
    for title in focus.titles:
        measurements = [m for m in focus.board.measurements if m.title == title]
        headers = [cell.header for m in measurements for cell in m.cells]
        scored = max(header.created for header in headers)[:16].replace("T", " ")
        if not (first := measurements[0]).is_control:
            facts = [trained_on(first), budget(first), headers[0].precision, scored]
            rows.append(
                [name_value(measurements), *(Value(f) if f else MISSING for f in facts), unscored_value(*measurements)]
            )
    columns = ["Detector", "Trained on", "Budget", "Precision", "Scored, UTC"]
    yield with_unscored(Table("The detectors", columns, rows, key="detectors"))


TABLES: dict[str, Callable[[Focus], Iterator[Table]]] = {
    "ranking": ranking,
    "summary": summary,
    "pooled": all_images,
    "means": means,
    "paper": beside_the_paper,
    "generators": by_generator,
    "kinds": by_kind,
    "tracks": other_tracks,
    "matrices": matrices,
    "metrics": all_metrics,
    "detectors": detectors,
}


def why_empty(key: str, focuses: Sequence[Focus]) -> str:
    if not focuses:
        return "They hold no detector but the control."
    if key == "paper":
        return " ".join([PAPERS_SETTING, *(f"{board_title(f.board)}: {unlike_the_paper(f.board)}." for f in focuses)])
    return {
        "kinds": "It needs data that names each real picture's kind, as in a CSV file with the column `kind`.",
        "tracks": "It has the tracks that the summary leaves out, and none was scored. Add some with run --track.",
        "matrices": "It needs a method that was trained on each of several subsets, as by run --protocol matrix.",
    }[key]


def board_section(focus: Focus, keys: Iterable[str] = ()) -> Section:
    """With no `keys`, every table that adds something."""
    board = focus.board
    idle = {"pooled", *["means"] * (not board.pooled or len(board.tests) == 1), *["tracks"] * bool(focus.track)}
    tables = [table for key in keys or [key for key in TABLES if key not in idle] for table in TABLES[key](focus)]
    note = f"{data_note(board)} {about(board)} {UNITS}"
    return Section(board_title(board), note, tables, [] if keys else list(_curves(focus)))


def _curves(focus: Focus) -> Iterator[Curves]:
    board = focus.board
    for name, tracks in _CURVES.items():
        steps = [track for track in tracks if track in board.tracks]
        found = {title: [board.measurement(title, track) for track in steps] for title in focus.titles}
        found = {title: measurements for title, measurements in found.items() if sum(map(bool, measurements)) > 1}
        for metric in _track_metrics(focus, steps) if found else ():
            lines = {
                title: [percent(m.figure(metric, board.pooled)).number if m else None for m in measurements]
                for title, measurements in found.items()
            }
            yield Curves(f"{name}: {FIGURES[metric]}" + " accuracy" * (metric == "balanced_accuracy"), steps, lines)
