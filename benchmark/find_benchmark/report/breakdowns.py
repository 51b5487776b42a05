"""One detector's results for its card: a row for each generator and each kind of real picture, beside the control."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from find_hf.labels import GENERATED, REAL, THRESHOLD

from ..analysis.measurements import Measurement
from ..analysis.statistics import FIGURES, wilson_interval
from .document import MISSING, Section, Table, Value, number, percent
from .focus import Focus
from .grid import unscored_value, with_unscored
from .measured import board_section
from .reliability import Curve, Scored, labels_table
from .wording import CONTROL, METRIC_TERMS, UNITS, data_note


def card_section(focus: Focus, curve: Curve | None) -> Section:
    """`curve` gives the probabilities of a calibrated model."""
    board = focus.board
    keys = ["summary", "tracks"] if board.pooled else ["summary", "paper", "generators", "kinds", "tracks"]
    section = board_section(focus, keys)
    tables = list(section.tables)
    for title in board.titles:
        measurements = [measurement for track in focus.tracks if (measurement := board.measurement(title, track))]
        if measurements and not measurements[0].is_control and all(map(_countable, measurements)):
            tables.append(_by_threshold(measurements))
            tables += [labels_table({m.track: Scored.of(m) for m in measurements}, curve)] if curve else []
        if measurements and not measurements[0].is_control and board.pooled:
            tables += [*(_by_generator(focus, m) for m in measurements), *_by_kind(focus, measurements)]
    terms = [f"{term}: {METRIC_TERMS[term]}" for term in ("AUC", "Caught", "Flagged")[: 3 if board.pooled else 1]]
    control = [CONTROL] * any(m.is_control for m in board.measurements)
    return replace(section, note=" ".join([data_note(board), UNITS, *terms, *control]), tables=tables)


def missed_sentences(focus: Focus) -> Iterator[str]:
    """The errors of one finished model in plain counts."""
    board = focus.board
    for title in board.titles:
        found = [board.measurement(title, track) for track in focus.tracks]
        clauses = [
            f"On the track {m.track}{' (files as found)' * (m.track == 'raw')} it misses "
            f"{_wrong(m, GENERATED)} generated images, and flags {_wrong(m, REAL)} real ones."
            for m in found
            if m and not m.is_control and _countable(m)
        ]
        if clauses:
            yield " ".join([f"{title} was tested on {board.name}.", *clauses])


def scored_tracks(focus: Focus) -> dict[str, Scored]:
    """The scores of the board's first finished model."""
    found = (focus.board.measurement(focus.titles[0], track) for track in focus.tracks)
    return {m.track: Scored.of(m) for m in found if m and not m.is_control and _countable(m)}


def _countable(measurement: Measurement) -> bool:
    return len(measurement.by_model) == 1 and measurement.figure("auc", pooled=True).known


def _errors(measurement: Measurement, label: int) -> tuple[int, int]:
    """The wrong verdicts on a class, and its scored images."""
    images = measurement.by_model[0]
    scores = images.scores[(images.labels == label) & ~images.unscored]
    return int(np.sum((scores > THRESHOLD) != label)), len(scores)


def _wrong(measurement: Measurement, label: int) -> str:
    wrong, count = _errors(measurement, label)
    return f"{wrong:,} ({wrong / count:.1%}) of {count:,}"


def _control(focus: Focus, track: str) -> list[Measurement]:
    return [m for m in focus.board.measurements if m.is_control and m.track == track]


def _by_threshold(measurements: list[Measurement]) -> Table:
    def caught(measurement: Measurement, rate: float) -> Value:
        images = measurement.by_model[0]
        real, generated = (images.scores[(images.labels == label) & ~images.unscored] for label in (REAL, GENERATED))
        share = np.mean(generated > np.sort(real)[-1 - int(rate * len(real) + 1e-9)])
        return percent(wilson_interval(float(share), len(generated)), interval=True)

    rows = [[Value(f"{100 * rate:g}%"), *(caught(m, rate) for m in measurements)] for rate in (0.001, 0.01, 0.02, 0.05)]
    note = (
        f"Each threshold is the lowest that flags at most that share of these {_errors(measurements[0], REAL)[1]:,} "
        "real pictures, which the intervals take as given. To set one on your own pictures, use find-hf calibrate."
    )
    columns = ["Flagged at most", *(f"Caught, {m.track}" for m in measurements)]
    return Table(f"{measurements[0].title} at other thresholds", columns, rows, note)


def _by_generator(focus: Focus, measurement: Measurement) -> Table:
    control, metrics = _control(focus, measurement.track), ("caught", "auc")
    rows = []
    for subset in focus.subsets:
        parts = [whole.only(test_subset=subset) for whole in (measurement, *control)]
        count = number(int(parts[0].by_model[0].labels.sum()), ",d")
        missed = number(_errors(parts[0], GENERATED)[0], ",d") if _countable(parts[0]) else MISSING
        figures = [percent(part.figure(metric), interval=True) for part in parts for metric in metrics]
        rows.append([Value(subset), count, missed, *figures, unscored_value(*parts)])
    headings = [who + FIGURES[metric] for who in ["", *["Control: "] * len(control)] for metric in metrics]
    title = f"{measurement.title} by generator, {measurement.track}"
    note = "Each AUC is against all the real pictures."
    return with_unscored(Table(title, ["Generator", "Images", "Missed", *headings], rows, note))


def _by_kind(focus: Focus, own: list[Measurement]) -> Iterator[Table]:
    measurements = [*own, *(control for m in own for control in _control(focus, m.track))]
    rows = []
    for kind, count in focus.kinds.items():
        figures = [percent(m.flagged(kind), interval=True) for m in measurements]
        unscored = set().union(*(m.unscored_of_kind(kind) for m in measurements))
        rows.append([Value(kind), number(count, ",d"), *figures, number(len(unscored), ",d")])
    if rows:
        headings = ["Control: " * m.is_control + f"Flagged, {m.track}" for m in measurements]
        yield with_unscored(Table(f"{own[0].title} by kind of real picture", ["Kind", "Images", *headings], rows))
