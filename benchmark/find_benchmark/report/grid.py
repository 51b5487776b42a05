"""The shape that most tables have: a row for each detector, a column for each figure, and the unscored count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..analysis.measurements import Measurement
from ..analysis.statistics import LOWER_IS_BETTER, Estimate
from .document import MISSING, Table, Value, number, percent
from .focus import Focus
from .wording import UNSCORED, name_of, trained_on


@dataclass(frozen=True)
class Column:
    """`metric` over the whole measurement, unless it is narrowed to a test `subset` or to a `kind` of real picture."""

    heading: str
    track: str
    metric: str
    pooled: bool = False
    subset: str | None = None
    kind: str | None = None
    interval: bool = True

    def estimate(self, measurement: Measurement) -> Estimate:
        if self.kind is not None:
            return measurement.flagged(self.kind)
        part = measurement if self.subset is None else measurement.only(test_subset=self.subset)
        return part.figure(self.metric, self.pooled)


def grid(focus: Focus, key: str, title: str, columns: Sequence[Column], note: str = "") -> Table:
    tracks = list(dict.fromkeys(column.track for column in columns))
    rows = []
    for name in focus.titles:
        measurements = {track: found for track in tracks if (found := focus.board.measurement(name, track))}
        if measurements:
            figures = [
                percent(column.estimate(measurements[column.track]), interval=column.interval)
                if column.track in measurements
                else MISSING
                for column in columns
            ]
            rows.append([name_value([*measurements.values()]), *figures, unscored_value(*measurements.values())])
    for index, column in enumerate(columns, start=1):
        _mark_best(rows, index, min if column.metric in LOWER_IS_BETTER else max)
    return with_unscored(Table(title, ["Detector", *(column.heading for column in columns)], rows, note, key))


def name_value(measurements: list[Measurement]) -> Value:
    return Value(name_of(measurements), control=measurements[0].is_control, trained_on=trained_on(measurements[0], 5))


def unscored_value(*measurements: Measurement) -> Value:
    return number(len(set().union(*(m.unscored for m in measurements))), ",d")


def with_unscored(table: Table) -> Table:
    """Head the last column, and explain it if any image is unscored."""
    note = f"{table.note} {UNSCORED}".strip() if any(row[-1].number for row in table.rows) else table.note
    return replace(table, columns=[*table.columns, "Unscored"], note=note)


def _mark_best(rows: list[list[Value]], index: int, pick: Callable[..., float]) -> None:
    """Figures that print alike are equally good. The control does not compete."""
    rivals = [row for row in rows if not row[0].control and row[index].number is not None]
    if len(rivals) > 1:
        best = pick(float(row[index].parts[0]) for row in rivals)
        for row in rivals:
            row[index] = replace(row[index], best=float(row[index].parts[0]) == best)
