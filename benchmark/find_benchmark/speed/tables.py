"""The tables of a timing run, from its record."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import median, quantiles
from typing import Any

from ..report.document import MISSING, Table, Value, number

Record = Mapping[str, Any]


def speed_tables(record: Record) -> Iterator[Table]:
    if rows := record.get("detectors"):
        yield _detectors(record)
        yield from _ratios(rows)
    if rows := record.get("interfaces"):
        yield from _interfaces(rows, record["setup"])
    if measured := record.get("service"):
        yield _service(measured, record["setup"])
    for key, title in (("training", "A training step"), ("harness", "An evaluation"), ("workers", "Decoding")):
        if rates := record.get(key):
            first = median(next(iter(rates.values())))
            cells = [[Value(name), _spread(own), _figure(median(own) / first)] for name, own in rates.items()]
            yield Table(f"{title}: {record['setup']}", ["What", "Images/s", "Times the first"], cells)


def _detectors(record: Record) -> Table:
    stock, cells = median(record["detectors"][0]["from_files"]), []
    for row in record["detectors"]:
        rate, share = median(row["model_only"]), median(row["reconstruction"] or [0])
        used = rate * row["operations"] / record["matrix_rates"][row["precision"]]
        cells.append(
            [
                _name(row),
                _figure(1000 / rate * share) if share else MISSING,
                _figure(1000 / rate * (1 - share)),
                _figure(1000 / rate),
                _spread(row["model_only"]),
                _spread(row["from_files"]),
                _figure(median(row["from_files"]) / stock),
                number(used, ".0%"),
            ]
        )
    times = ["Reconstruction, ms", "Classification, ms", "Total, ms"]
    rates = ["Model only, images/s", "From files, images/s", "Times stock", "Share of matrix rate"]
    limits = ", ".join(f"{rate / 1e9:,.0f} in {name}" for name, rate in record["matrix_rates"].items())
    notes = ["Medians, with the slowest and fastest repeat in brackets.", f"Matrix products reach GFLOP/s: {limits}."]
    if any((row[-1].number or 0) > 1 for row in cells):
        rates, cells = rates[:-1], [row[:-1] for row in cells]
        notes[1] = "A model outran the timed matrix products, so they do not show this machine's limit."
    if not any(row["reconstruction"] for row in record["detectors"]):
        times, cells = [], [[row[0], *row[4:]] for row in cells]
    return Table(record["setup"], ["Detector", *times, *rates], cells, " ".join([*notes, *record["notes"]]))


def _ratios(rows: Sequence[Record]) -> Iterator[Table]:
    """The first of our detectors against each baseline."""
    first, cells = rows[1], []
    for name in dict.fromkeys(row["name"] for row in rows if row["baseline"]):
        rates = {row["precision"]: median(row["from_files"]) for row in rows if row["name"] == name}
        ratios = [rates.get(precision) for precision in ("fp32", first["precision"])]
        cells.append([Value(name), *(_figure(median(first["from_files"]) / r) if r else MISSING for r in ratios)])
    if cells:
        columns = ["Baseline", "As published (fp32)", f"At equal precision ({first['precision']})"]
        yield Table(f"How many times faster {_name(first).text} is, from files", columns, cells)


def _interfaces(rows: Sequence[Record], setup: str) -> Iterator[Table]:
    stock = median(rows[0]["rates"]["pipeline"])
    columns = list(dict.fromkeys(name for row in rows[1:] for name in row["rates"]))
    cells = [
        [Value(row["name"]), Value(row["precision"])]
        + [_figure(median(row["rates"][name]) / stock) if name in row["rates"] else MISSING for name in columns]
        for row in rows[1:]
    ]
    note = f"In times the {rows[0]['name']}, which scores {_figure(stock).text} of these files a second."
    yield Table(setup, ["Detector", "Precision", *columns], cells, note)

    def start(runs: Sequence[Sequence[float]]) -> list[Value]:
        return [_figure(median(run[place] for run in runs)) if runs else MISSING for place in (0, 2)]

    if cells := [[Value(row["name"]), *start(row["first"]), *start(row["later"])] for row in rows if row["later"]]:
        columns = ["Detector", "First run, s", "First run, MB", "Later runs, s", "Later runs, MB"]
        yield Table("One image in a new process: the time to its result, and the peak memory", columns, cells)


def _service(measured: Record, setup: str) -> Table:
    """`memory` and `health` are sampled at even intervals under overload."""
    memory, fifth = measured["memory"], max(len(measured["memory"]) // 5, 1)
    figures = {
        "detect, files/s": [measured["detect"]],
        "Eight clients, files/s and % of detect": [measured["served"], 100 * measured["served"] / measured["detect"]],
        "Eight clients, median and 99th percentile, s": _percentiles(measured["eight"]),
        "One client, the same": _percentiles(measured["one"]),
        "Three times its capacity, the same": _percentiles(measured["overloaded"]),
        "Its health check then, the same": _percentiles(measured["health"]),
        f"Its peak memory in each fifth of those {measured['minutes']:g} minutes, GB": [
            max(memory[start : start + fifth]) / 1e9 for start in range(0, min(5 * fifth, len(memory)), fifth)
        ],
        "Exported, start to first verdict, s": [median(measured["starts"])],
    }
    cells = [[Value(name), Value("; ".join(_figure(one).text for one in own), own[0])] for name, own in figures.items()]
    return Table(setup, ["On loopback", "Measured"], cells)


def _percentiles(seconds: Sequence[float]) -> list[float]:
    return quantiles(seconds, n=100, method="inclusive")[49::49]


def _name(row: Record) -> Value:
    return Value(f"{row['name']}, {row['runtime']} {row['precision']}")


def _figure(value: float) -> Value:
    return number(value, _three_digits(value))


def _spread(rates: Sequence[float]) -> Value:
    form = _three_digits(median(rates))
    return Value(f"{median(rates):{form}} [{min(rates):{form}}, {max(rates):{form}}]", median(rates))


def _three_digits(value: float) -> str:
    return f",.{max(0, 2 - math.floor(math.log10(value)))}f"
