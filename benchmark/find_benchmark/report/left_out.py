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
from .document import MISSING, Section, Table, Value, percent
from .reliability import MISLABELS, Scored, mislabels, strengths
from .wording import UNITS

RECORD_FILE = "leave-out.json"
FORMAT_VERSION = 2
SourceMargins = Mapping[str, Any]
_BY_SOURCES = (
    "Estimates for unseen sources",
    "From find-bench leave-out. The head and its operating point were fitted anew without each generator and each "
    "source of real pictures, and tested on that source.",
)
_BY_FOLDS = (
    "Estimates for unseen publishers",
    "From find-bench leave-out --by-folds. The training images were divided into folds by publisher, and each fold was "
    "scored by a head fitted on the others. That head may have seen the same generator from another publisher, and a "
    "class with only one publisher is spread over all folds. The operating point was then fitted on these same scores. "
    "So the share of real pictures that it flags is true by construction, and is not given as a result.",
)
_SPREAD = "The operating point was fitted on these scores. They show which kinds it flags most, not a false-alarm rate."


def read_record(folder: Path) -> dict[str, Any] | None:
    if not (folder / RECORD_FILE).is_file():
        return None
    record: dict[str, Any] = json.loads((folder / RECORD_FILE).read_bytes())
    if record["format_version"] > FORMAT_VERSION:
        raise UsageError(f"{folder / RECORD_FILE} has format version {record['format_version']}. Upgrade find-hf.")
    # Version 1 did not say how it was made. Only a test of whole sources has this track.
    return {"by_folds": all(row["track"] != "jpeg96" for row in record["rows"])} | record


def left_out_section(record: Mapping[str, Any]) -> Section:
    title, method = _BY_FOLDS if record["by_folds"] else _BY_SOURCES
    return Section(title, f"{method} {UNITS} They are not GenImage scores.", list(left_out_tables(record)))


def left_out_tables(record: Mapping[str, Any]) -> Iterator[Table]:
    by_folds = record.get("by_folds")

    def rows(**wanted: object) -> list[SourceMargins]:
        return [row for row in record["rows"] if wanted.items() <= row.items()]

    variants, tracks = (list(dict.fromkeys(row[key] for row in record["rows"])) for key in ("variant", "track"))
    both = [track for track in tracks if rows(track=track, label=GENERATED)]
    figures = [(f"AUC, {track}", _auc, {"track": track}) for track in both]
    figures.append(("Generated images caught, raw", _flagged, {"track": "raw", "label": GENERATED}))
    if not by_folds:
        figures += [(f"Real pictures flagged, {track}", _flagged, {"track": track, "label": REAL}) for track in tracks]
    cells = []
    for name, measure, where in figures:
        (whole, drawn), *others = (measure(rows(variant=variant, **where)) for variant in variants)
        changes = (percent(percentile_interval(own - drawn), interval=True, signed=True) for _, own in others)
        cells.append([Value(name), percent(whole, interval=True), *changes])
    columns = ["Figure", variants[0], *(f"change with {variant}" for variant in variants[1:])]
    note = "Changes are in points, with paired intervals. One that holds 0 shows no difference."
    yield Table("All images together, and the ablation", columns, cells, note)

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
        heading = ("Kind" if label == REAL else "Generator") if by_folds else "Source left out"
        note = _SPREAD if by_folds and label == REAL else ""
        yield Table(f"{title}, by {heading.lower()}", [heading, "Images", *shown], cells, note)
    if "damage" in record:
        yield _by_damage(record["damage"])


def _by_damage(damage: Mapping[str, Any]) -> Table:
    """Beside the whole recipe, the last two variants: those that withhold all kinds of damage, and a few."""
    whole, *_, none, few = damage["margins"]
    scored = [Scored(np.array(damage["labels"]), np.array(damage["margins"][name])) for name in (whole, none, few)]
    cells = []
    for kind, strength in strengths(damage).items():
        parts = [own.where(~np.isnan(strength)) for own in scored]
        if (counts := np.bincount(parts[0].labels, minlength=2)).all():
            drawn, *others = (replicates(part.labels, expit(part.margins))["auc"] for part in parts)
            changes = (percent(percentile_interval(own - drawn), interval=True, signed=True) for own in others)
            figures = percent(estimate("auc", drawn, *counts)), *changes, *mislabels(parts[0], damage["curve"])
            cells.append([Value(kind), Value(str(counts.sum()), counts.sum()), *figures])
    columns = ["Damage", "Images", "AUC", f"change with {none}", f"change with {few}", *MISLABELS]
    return Table("By kind of damage", columns, cells, "An image has one to three kinds, and counts under each.")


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
