"""A report before it has a format. All text in it is plain, and each format escapes it."""

from dataclasses import dataclass, field

from ..analysis.statistics import Estimate


@dataclass(frozen=True)
class Value:
    """`text` ends with the interval, if there is one. `best` marks the best of its column.

    A detector's name comes with what it was `trained_on`, and says whether it is the `control`.
    """

    text: str
    number: float | None = None
    interval: tuple[float, float] | None = None
    best: bool = False
    control: bool = False
    trained_on: str = ""

    @property
    def parts(self) -> tuple[str, str]:
        """The figure, and its interval in brackets or nothing."""
        figure, _, interval = self.text.partition(" ") if self.interval else (self.text, "", "")
        return figure, interval


@dataclass(frozen=True)
class Table:
    """`key` says which of the tables of a board it is. With `heat`, the page colours each figure by its value."""

    title: str
    columns: list[str]
    rows: list[list[Value]]
    note: str = ""
    key: str = ""
    heat: bool = False

    def is_numeric(self, column: int) -> bool:
        values = [row[column] for row in self.rows]
        return any(value.number is not None for value in values) or all(value == MISSING for value in values)


@dataclass(frozen=True)
class Curves:
    """Percentages at a few named steps, for each detector. Only the page draws them; tables hold the same figures."""

    title: str
    steps: list[str]
    lines: dict[str, list[float | None]]


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    tables: list[Table]
    curves: list[Curves] = field(default_factory=list)


MISSING = Value("–")


def percent(estimate: Estimate, *, interval: bool = False, signed: bool = False) -> Value:
    if not estimate.known:
        return MISSING
    value, low, high = (100 * x for x in (estimate.value, estimate.low, estimate.high))
    style = f"{'+' * signed}z.1f"
    if not interval:
        return Value(f"{value:{style}}", value)
    return Value(f"{value:{style}} [{low:{style}}, {high:{style}}]", value, (low, high))


def number(value: float, format: str = ".2f") -> Value:
    return Value(f"{value:{format}}", value)
