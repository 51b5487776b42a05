"""What the tables say in words: about a board's data, a detector's training, and the terms that they use."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..analysis.boards import Board
from ..analysis.cells import MOST_UNSCORED, pool
from ..analysis.measurements import Measurement
from ..run.header import POOLED
from ..run.tracks import TRACKS

UNITS = "Figures are percentages, with 95% intervals over test images in brackets."
CONTROL = (
    "The control is no detector. It sees only each file's format and size, never its pixels, "
    "and so shows how far those alone give the label away."
)
UNSCORED = (
    "Unscored images are left out. "
    f"Where they are more than {MOST_UNSCORED:.0%} of a class, a dash stands for the figure and for any mean over it."
)
METRIC_TERMS = {
    "AUC": "The chance that a generated image scores above a real one. 50 is guessing, and 100 is perfect.",
    "Caught": "The share of generated images that are called generated, which is a score above 0.5.",
    "Flagged": "The share of real images that are wrongly called generated. Lower is better.",
    "Real": "The share of real images that are called real: 100 minus Flagged.",
    "Generated": "The same as Caught.",
    "Accuracy": "The share of right verdicts. No threshold is fitted to the test images.",
    "Balanced": "The mean of Real and Generated, so that both classes weigh the same.",
    "AP": "Average precision, with generated as the positive class. It depends on the sizes of the classes.",
    "Detected at 1%, at 5%": "The share caught at the best threshold that flags at most that share of real images.",
    "Calibration error": "The gap between the mean score and the share of generated images, over 10 bins of scores.",
    "Interval": "It holds 95% of 1,000 resamples of the test images; plain shares have Wilson's interval. "
    "It does not cover the luck of training, or other sources of images.",
    "Unscored": f"The number of test images that a detector gave no score. {UNSCORED}",
    "Control": CONTROL,
}
BUDGET_TERMS = {
    "Budget": "How much training a detector got: its images and its recipe. Compare methods only at the same budget. "
    "A finished model comes with whatever its makers gave it.",
    "paper": "The recipe of the method's own paper.",
    "quick": "A few epochs that fit a CPU. It shows that a method runs, and is too little to judge its paper.",
    "robust": "A small head on a frozen backbone, fitted on images that were resized and compressed in many ways.",
}


def board_title(board: Board) -> str:
    tested = f"tested on {board.test_subsets[0] if len(board.tests) == 1 else f'{len(board.tests)} subsets'}"
    if not board.train_subsets:
        protocol = f"finished models, {tested}"
    elif len(board.train_subsets) == 1:
        protocol = f"trained on {'all subsets' if POOLED in board.train_subsets else board.train_subsets[0]}, {tested}"
    else:
        protocol = f"mean of the {len(board.train_subsets)} × {len(board.tests)} matrix"
    if board.header.test_part:
        protocol += f", a part of {board.header.test_part:,} images"
    elif board.header.max_test_samples:
        protocol += f", at most {board.header.max_test_samples:,} images of each"
    return f"Measured on {board.name}: {protocol}" + ("" if board.complete else " (unfinished)")


def data_note(board: Board) -> str:
    images = pool(list({cell.header.test_subset: cell.images for cell in board.measurements[0].cells}.values()))
    real, generated = np.bincount(images.labels, minlength=2)
    shared = ". All subsets share the real ones" if board.pooled and len(board.tests) > 1 else ""
    part = ", a fixed sample of the test set" if board.header.max_test_samples or board.header.test_part else ""
    copies = any(cell.header.left_out for cell in board.measurements[0].cells) * (
        " Copies of training images, or of images of the other class, were left out."
    )
    origin = "This is official GenImage." if board.official else "These are not GenImage scores."
    return (
        f"{real + generated:,} test images{part}: {generated:,} generated and {real:,} real{shared}.{copies} {origin}"
    )


def track_terms(tracks: Iterable[str]) -> dict[str, str]:
    return {track: f"{TRACKS[track].description}." for track in tracks if track in TRACKS}


def track_note(tracks: Iterable[str]) -> str:
    return " ".join(f"{track}: {meaning}" for track, meaning in track_terms(tracks).items())


def name_of(measurements: list[Measurement]) -> str:
    """The name of a row that shows one detector on these tracks."""
    counts = {m.track: len(m.seeds) for m in measurements}
    most = max(counts.values())
    fewer = ", ".join(f"{count} on {track}" for track, count in counts.items() if count < most)
    return measurements[0].title + f", {most} seeds" * (most > 1) + f" ({fewer})" * bool(fewer)


def trained_on(measurement: Measurement, most_names: int | None = None) -> str:
    """Its training data by name, with the generators in it. Beyond `most_names` those are only counted."""
    detector = measurement.detector
    subsets = list(dict.fromkeys(cell.header.detector.train_subset for cell in measurement.cells))
    if measurement.is_control:
        return "no pixels"
    if detector.kind == "method" and len(subsets) > 1:
        data = detector.train_data or measurement.cells[0].header.data
        return f"{data}: one model for each of {len(subsets)} subsets"
    generators = detector.train_generators or [detector.train_subset] * (detector.kind == "method")
    own = _source(detector.train_data, generators, most_names)
    earlier = [
        _source(r["data"], r.get("generators") or (), most_names) for r in earlier_training(detector.training_record)
    ]
    return "; before that, ".join([own, *earlier]) if own else "not stated"


def earlier_training(record: Mapping[str, Any] | None) -> list[Mapping[str, Any]]:
    """The records of the models that this one was trained further from, the latest first."""
    start = (record or {}).get("started_from")
    return [{**start, "data": start.get("data") or start["model"]}, *earlier_training(start)] if start else []


def _source(data: str, generators: Iterable[str], most_names: int | None) -> str:
    names = [name for name in generators if name]
    listed = f"{len(names)} sources" if most_names and len(names) > most_names else ", ".join(names)
    return ": ".join(filter(None, [data, listed]))


def budget(measurement: Measurement) -> str:
    records = [cell.header.detector.training_record or {} for cell in measurement.cells]
    recipe, counts = records[0].get("recipe", {}), [sum(record.get("images", {}).values()) for record in records]
    images = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
    facts = [
        f"{images} images" if max(counts) else "",
        f"recipe {recipe['name']}" if "name" in recipe else "",
        f"epochs: {recipe['epochs']}" if "epochs" in recipe and not recipe.get("probe") else "",
    ]
    return ", ".join(filter(None, facts)) or "not stated"
