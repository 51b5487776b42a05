"""The paper's Table 2: methods and finished models, each at the precisions that make a fair comparison."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from find_baselines.diffusion_files import RANDOM_SD15

from find_hf.methods import get_method, share_overrides
from find_hf.scoring import pick_precision
from find_hf.storage import no_progress_bars, read_config, resolve_model
from find_hf.training import without_folders

from .matrix import matrix_rate
from .tasks import detector_tasks, stock_tasks
from .timing import measure


@dataclass(frozen=True)
class ModelToTime:
    name: str
    folder: Path
    precision: str
    baseline: bool = False


def finished_models(names: Sequence[str], precisions: Sequence[str]) -> Iterator[ModelToTime]:
    found = map(resolve_model, names)
    return (ModelToTime(Path(model.name).name, model.folder, precision) for model in found for precision in precisions)


def untrained_models(
    methods: Sequence[str],
    recipe: str | None,
    overrides: Mapping[str, Any],
    precisions: Sequence[str],
    device: torch.device,
    scratch: Path,
) -> Iterator[ModelToTime]:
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
            yield ModelToTime(f"{name} ({without_folders(through)})" if through else name, folder, precision, index > 0)


def time_detectors(
    models: Sequence[ModelToTime],
    files: Sequence[str],
    scratch: Path,
    device: torch.device,
    *,
    seconds: float,
    repeats: int,
    batch_size: int | None,
    **options: Any,
) -> dict[str, Any]:
    on_cpu = device.type == "cpu"
    with no_progress_bars():
        timed = [stock_tasks(files, scratch / "stock", device, batch_size or (8 if on_cpu else 128))]
    for model in models:
        # Reconstruction goes by single images on a CPU and by 16 on a GPU, so larger batches only take longer.
        size = (1 if on_cpu else 16) if read_config(model.folder).get("reconstruction_model") else batch_size
        own = options | ({"runtime": "auto", "compile": False} if model.baseline else {})
        own |= {"device": str(device), "precision": model.precision, "batch_size": size}
        timed.append(detector_tasks(model.name, model.folder, files, **own))
    measure([task for tasks in timed for task in (tasks.model_only, tasks.from_files)], seconds, repeats)
    rows = [
        {
            "name": tasks.name,
            "runtime": tasks.runtime,
            "precision": tasks.precision,
            "baseline": baseline,
            "operations": tasks.operations,
            "model_only": tasks.model_only.rates,
            "from_files": tasks.from_files.rates,
            "reconstruction": tasks.reconstruction,
        }
        for tasks, baseline in zip(timed, [False, *(model.baseline for model in models)], strict=True)
    ]
    precisions = dict.fromkeys(tasks.precision for tasks in timed)
    return {"detectors": rows, "matrix_rates": {name: matrix_rate(device, name, seconds / 8) for name in precisions}}
