"""The tables of `find-bench leave-out`, from its stored margins."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from find_hf.errors import UsageError
from find_hf.labels import GENERATED, REAL

from ..statistics import estimate, replicates
from .document import MISSING, Table, Value, percent

RECORD_FILE = "leave-out.json"
FORMAT_VERSION = 1
Row = Mapping[str, Any]


def read_record(folder: Path) -> dict[str, Any] | None:
    if not (folder / RECORD_FILE).is_file():
        return None
    record: dict[str, Any] = json.loads((folder / RECORD_FILE).read_bytes())
    if record["format_version"] > FORMAT_VERSION:
        raise UsageError(f"{folder / RECORD_FILE} has format version {record['format_version']}. Upgrade find-hf.")
    return record


def left_out_tables(record: Mapping[str, Any]) -> Iterator[Table]:
    def rows(**wanted: object) -> list[Row]:
        return [row for row in record["rows"] if wanted.items() <= row.items()]

    variants, tracks = (list(dict.fromkeys(row[key] for row in record["rows"])) for key in ("variant", "track"))
    both = [track for track in tracks if rows(track=track, label=GENERATED)]
    figures = [(f"AUC, {track}", _auc, {"track": track}) for track in both]
    figures.append(("Generated images caught, raw", _flagged, {"track": "raw", "label": GENERATED}))
    figures += [(f"Photographs flagged, {track}", _flagged, {"track": track, "label": REAL}) for track in tracks]
    cells = [[Value(name), *(measure(rows(variant=v, **where)) for v in variants)] for name, measure, where in figures]
    yield Table("All sources together, and the ablation", ["Figure", *variants], cells)

    for label, title in ((GENERATED, "Generated images caught"), (REAL, "Photographs flagged")):
        shown = both if label == GENERATED else tracks
        cells = [
            [
                Value(row["source"]),
                Value(str(len(row["margins"])), len(row["margins"])),
                *(_flagged(rows(variant=variants[0], label=label, source=row["source"], track=t)) for t in shown),
            ]
            for row in rows(variant=variants[0], label=label, track="raw")
        ]
        yield Table(f"{title}, by the source left out", ["Source", "Images", *shown], cells)


def _auc(rows: Iterable[Row]) -> Value:
    labels, margins = np.array([(row["label"], margin) for row in rows for margin in row["margins"]]).T
    counts = np.bincount(labels.astype(int))
    return percent(estimate("auc", replicates(labels, expit(margins))["auc"], *counts), interval=True)


def _flagged(rows: Iterable[Row]) -> Value:
    flags = [margin > 0 for row in rows for margin in row["margins"]]
    if not flags:
        return MISSING
    share = np.full(2, np.mean(flags))
    return percent(estimate("generated_accuracy", share, 0, len(flags), one_cell=True), interval=True)
