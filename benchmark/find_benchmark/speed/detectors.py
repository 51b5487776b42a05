"""The paper's Table 2: methods and finished models, each at the precisions that make a fair comparison."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from find_baselines.diffusion_files import RANDOM_SD15

from find_hf.methods import get_method, share_overrides
from find_hf.scoring.devices import pick_precision
from find_hf.storage.locating import read_config, resolve_model
from find_hf.storage.quiet import no_progress_bars
from find_hf.training.job import without_folders

from .matrix import matrix_rate
from .processes import time_process
from .subjects import detector_subject, stock_subject
from .timing import measure


@dataclass(frozen=True)
class Entry:
    name: str
    folder: Path
    precision: str
    baseline: bool = False


def model_entries(models: Sequence[str], precisions: Sequence[str]) -> Iterator[Entry]:
    found = map(resolve_model, models)
    return (Entry(Path(model.name).name, model.folder, precision) for model in found for precision in precisions)


def method_entries(
    methods: Sequence[str],
    recipe: str | None,
    overrides: Mapping[str, Any],
    precisions: Sequence[str],
    device: torch.device,
    scratch: Path,
) -> Iterator[Entry]:
    """Untrained models, saved so that they take the path of a user's. Those after the first are its baselines."""
    equal = pick_precision(precisions[0].replace("int8", "auto"), device)
    for index, (name, own) in enumerate(share_overrides(methods, overrides).items()):
        method = get_method(name)
        reconstructs = "reconstruction_model" in method.options.model_fields
        for precision in dict.fromkeys(["fp32", equal] if index else precisions):
            floats = pick_precision(precision.replace("int8", "auto"), device)
            preset = {"model.reconstruction_model": RANDOM_SD15, "model.reconstruction_precision": floats}
            options = method.options(**method.recipe(recipe, (preset if reconstructs else {}) | own).model)
            folder = scratch / f"{name}-{precision}"
            torch.manual_seed(0)
            with no_progress_bars():
                for part in method.build(options):
                    part.save_pretrained(folder)
            through = read_config(folder).get("reconstruction_model")
            yield Entry(f"{name} ({without_folders(through)})" if through else name, folder, precision, index > 0)


def time_detectors(
    entries: Sequence[Entry],
    files: Sequence[str],
    scratch: Path,
    device: torch.device,
    *,
    seconds: float,
    repeats: int,
    process_repeats: int,
    batch_size: int | None,
    **options: Any,
) -> dict[str, Any]:
    on_cpu = device.type == "cpu"
    with no_progress_bars():
        subjects = [stock_subject(files, scratch / "stock", device, batch_size or (8 if on_cpu else 128))]
    for entry in entries:
        # Reconstruction goes by single images on a CPU and by 16 on a GPU, so larger batches only take longer.
        size = (1 if on_cpu else 16) if read_config(entry.folder).get("reconstruction_model") else batch_size
        own = options | ({"runtime": "auto", "compile": False} if entry.baseline else {})
        own |= {"device": str(device), "precision": entry.precision, "batch_size": size}
        subjects.append(detector_subject(entry.name, entry.folder, files, **own))
    measure([task for subject in subjects for task in (subject.model_only, subject.from_files)], seconds, repeats)
    rows = [
        {
            "name": subject.name,
            "runtime": subject.runtime,
            "precision": subject.precision,
            "baseline": baseline,
            "operations": subject.operations,
            "model_only": subject.model_only.rates,
            "from_files": subject.from_files.rates,
            "reconstruction": subject.reconstruction,
            "processes": [
                time_process([*subject.command, files[0]])
                for _ in range(min(process_repeats, 1) if baseline else process_repeats)
            ],
        }
        for subject, baseline in zip(subjects, [False, *(entry.baseline for entry in entries)], strict=True)
    ]
    precisions = dict.fromkeys(subject.precision for subject in subjects)
    return {"detectors": rows, "matrix_rates": {name: matrix_rate(device, name, seconds / 8) for name in precisions}}
