"""The tables of `find-bench leave-out`, from its stored margins."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from find_hf.errors import UsageError
from find_hf.labels import GENERATED, REAL

from ..analysis.statistics import Estimate, estimate, percentile_interval, replicates
from .document import MISSING, Table, Value, percent

RECORD_FILE = "leave-out.json"
FORMAT_VERSION = 1
SourceMargins = Mapping[str, Any]


def read_record(folder: Path) -> dict[str, Any] | None:
    if not (folder / RECORD_FILE).is_file():
        return None
    record: dict[str, Any] = json.loads((folder / RECORD_FILE).read_bytes())
    if record["format_version"] > FORMAT_VERSION:
        raise UsageError(f"{folder / RECORD_FILE} has format version {record['format_version']}. Upgrade find-hf.")
    return record


def left_out_tables(record: Mapping[str, Any]) -> Iterator[Table]:
    def rows(**wanted: object) -> list[SourceMargins]:
        return [row for row in record["rows"] if wanted.items() <= row.items()]

    variants, tracks = (list(dict.fromkeys(row[key] for row in record["rows"])) for key in ("variant", "track"))
    both = [track for track in tracks if rows(track=track, label=GENERATED)]
    figures = [(f"AUC, {track}", _auc, {"track": track}) for track in both]
    figures.append(("Generated images caught, raw", _flagged, {"track": "raw", "label": GENERATED}))
    figures += [(f"Real pictures flagged, {track}", _flagged, {"track": track, "label": REAL}) for track in tracks]
    cells = []
    for name, measure, where in figures:
        (whole, drawn), *others = (measure(rows(variant=variant, **where)) for variant in variants)
        changes = (percent(percentile_interval(own - drawn), interval=True, signed=True) for _, own in others)
        cells.append([Value(name), percent(whole, interval=True), *changes])
    columns = ["Figure", variants[0], *(f"change with {variant}" for variant in variants[1:])]
    note = "Changes are in points, with paired intervals. One that holds 0 shows no difference."
    yield Table("All sources together, and the ablation", columns, cells, note)

    for label, title in ((GENERATED, "Generated images caught"), (REAL, "Real pictures flagged")):
        shown = both if label == GENERATED else tracks
        cells = [
            [
                Value(row["source"]),
                Value(str(len(row["margins"])), len(row["margins"])),
                *(_cell(rows(variant=variants[0], label=label, source=row["source"], track=t)) for t in shown),
            ]
            for row in rows(variant=variants[0], label=label, track="raw")
        ]
        yield Table(f"{title}, by the source left out", ["Source", "Images", *shown], cells)


def _auc(rows: Iterable[SourceMargins]) -> tuple[Estimate, np.ndarray]:
    """The figure, and its replicates. Those of two variants are paired."""
    labels, margins = np.array([(row["label"], margin) for row in rows for margin in row["margins"]]).T
    drawn = replicates(labels, expit(margins))["auc"]
    return estimate("auc", drawn, *np.bincount(labels.astype(int))), drawn


def _flagged(rows: Iterable[SourceMargins]) -> tuple[Estimate, np.ndarray]:
    margins = _margins(rows)
    return _share(margins), replicates(np.full(len(margins), GENERATED), expit(margins))["generated_accuracy"]


def _cell(rows: Iterable[SourceMargins]) -> Value:
    margins = _margins(rows)
    return percent(_share(margins), interval=True) if len(margins) else MISSING


def _share(margins: np.ndarray) -> Estimate:
    """Its interval is Wilson's, which needs no resamples."""
    return estimate("generated_accuracy", np.full(2, np.mean(margins > 0)), 0, len(margins), one_cell=True)


def _margins(rows: Iterable[SourceMargins]) -> np.ndarray:
    return np.array([margin for row in rows for margin in row["margins"]])
