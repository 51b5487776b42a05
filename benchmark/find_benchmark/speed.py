"""Timing detectors side by side with a stock ViT-B/16 in transformers' pipeline."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import torch
from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor, pipeline

from find_hf.errors import ImageError, UsageError
from find_hf.examples import photograph
from find_hf.images import open_image
from find_hf.scoring import Detector
from find_hf.training.job import without_folders

from .report.document import MISSING, Table, Value, number

STOCK = "stock ViT-B/16 pipeline"
# A task works through that many images.
Task = Callable[[int], object]


@dataclass
class Subject:
    name: str
    precision: str
    batch_size: int
    tasks: dict[str, Task]
    rates: dict[str, list[float]] = field(default_factory=dict)


def typical_files(folder: Path) -> list[str]:
    """JPEGs like ImageNet's median one: 500 × 375 at quality 96."""
    for index in range(32):
        image = open_image(photograph(("china", "flower")[index % 2]))
        image.crop((4 * index, index, 4 * index + 500, index + 375)).save(
            folder / f"{index}.jpg", quality=96, subsampling=0
        )
    return sorted(map(str, folder.iterdir()))


def stock_subject(files: Sequence[str], device: torch.device, batch_size: int) -> Subject:
    """The architecture of google/vit-base-patch16-224. Its weights are random, which costs the same."""
    model = ViTForImageClassification(ViTConfig()).eval()
    classify = pipeline("image-classification", model=model, image_processor=ViTImageProcessor(), device=device)
    pixels = torch.randn(batch_size, 3, 224, 224, device=device)
    tasks: dict[str, Task] = {
        "model": partial(_repeat, partial(model, pixels), batch_size),
        "files": lambda count: classify(list(islice(cycle(files), count)), batch_size=batch_size),
    }
    return Subject(STOCK, "fp32", batch_size, tasks)


def detector_subject(name: str, detector: Detector, files: Sequence[str]) -> Subject:
    def from_files(count: int) -> None:
        for result in detector.score_many(islice(cycle(files), count)):
            if isinstance(result, ImageError):
                raise UsageError(f"An image cannot be timed: {result}")

    from_files(min(len(files), detector.batch_size))
    rows = [detector.prepare(file) for file in islice(cycle(files), detector.batch_size)]
    inputs = {key: torch.cat([row[key] for row in rows]).to(detector.device) for key in rows[0]}
    tasks: dict[str, Task] = {
        "model": partial(_repeat, partial(detector.score_batch, inputs), len(rows)),
        "files": from_files,
    }
    if hasattr(detector.model, "error_maps"):
        config = detector.config
        name += f" ({without_folders(config.reconstruction_model)} in {config.reconstruction_precision})"
        pixels = detector.processor.normalize_pixels(inputs["view"].permute(0, 3, 1, 2))
        tasks["reconstruction"] = partial(_repeat, partial(detector.model.error_maps, pixels), len(rows))
    return Subject(name, detector.precision, detector.batch_size, tasks)


def measure(subjects: Sequence[Subject], device: torch.device, seconds: float, repeats: int) -> None:
    """Fill in each subject's images per second. They take turns, so that a drifting machine affects all alike."""
    plan = []
    for subject in subjects:
        for kind, task in subject.tasks.items():
            count = subject.batch_size
            taken = _timed(task, count, device)
            while taken < seconds / 2:  # This is the warm-up too.
                count *= 2
                taken = _timed(task, count, device)
            plan.append((subject.rates.setdefault(kind, []), task, count))
    for _ in range(repeats):
        for rates, task, count in plan:
            rates.append(count / _timed(task, count, device))


def speed_table(subjects: Sequence[Subject], title: str, note: str) -> Table:
    stock = median(subjects[0].rates["files"])

    def rate(rates: list[float] | None) -> Value:
        if not rates:
            return MISSING
        digits = max(0, 2 - int(math.log10(median(rates))))
        return Value(f"{median(rates):,.{digits}f} [{min(rates):,.{digits}f}, {max(rates):,.{digits}f}]", median(rates))

    rows = [
        [
            Value(subject.name),
            Value(subject.precision),
            number(1000 / median(subject.rates.get("reconstruction", [math.inf])), ",.2f"),
            number(1000 / median(subject.rates["model"]), ",.2f"),
            rate(subject.rates["model"]),
            rate(subject.rates["files"]),
            number(median(subject.rates["files"]) / stock, ".3g"),
        ]
        for subject in subjects
    ]
    columns = [
        "Detector",
        "Precision",
        "Reconstruction, ms",
        "Whole model, ms",
        "Model only, images/s",
        "From files, images/s",
        "Times stock",
    ]
    return Table(title, columns, rows, f"Medians, with the slowest and fastest repeat in brackets. {note}".strip())


@torch.inference_mode()
def _repeat(batch: Callable[[], object], batch_size: int, count: int) -> None:
    for _ in range(count // batch_size):
        batch()


def _timed(task: Task, count: int, device: torch.device) -> float:
    start = time.perf_counter()
    task(count)
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - start
