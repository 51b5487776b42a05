"""What is timed: our detectors, and a stock ViT-B/16 in transformers' pipeline as the reference."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor, pipeline

from find_hf.errors import ImageError, UsageError
from find_hf.images import open_image, photograph
from find_hf.scoring import Detector, TorchRuntime
from find_hf.storage import load_model

from .timing import Task, now, repeat

STOCK = "stock ViT-B/16 pipeline"
_VARIED_IMAGES = 64
# The pipeline decodes one file at a time, so larger batches only make each repeat longer.
_PIPELINE_BATCH = 32
_STOCK_PROCESS = """
import sys, transformers
print(transformers.pipeline("image-classification", model=sys.argv[1], device=sys.argv[2])(sys.argv[3]), flush=True)
"""


@dataclass
class ScoringTasks:
    """`reconstruction` has that step's share of each pass."""

    name: str
    runtime: str
    precision: str
    model_only: Task
    from_files: Task
    operations: float
    reconstruction: list[float] = field(default_factory=list)


def typical_files(folder: Path) -> list[str]:
    """JPEGs like ImageNet's median one: 500 × 375 at quality 96."""
    folder.mkdir()
    for index in range(32):
        image = open_image(photograph(("china", "flower")[index % 2]))
        crop = image.crop((4 * index, index, 4 * index + 500, index + 375))
        crop.save(folder / f"{index}.jpg", quality=96, subsampling=0)
    return sorted(map(str, folder.iterdir()))


def stock_pipeline(folder: Path, device: torch.device) -> Any:
    """The architecture of google/vit-base-patch16-224. Its weights are random, which costs the same."""
    model, processor = ViTForImageClassification(ViTConfig()).eval().requires_grad_(False), ViTImageProcessor()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return pipeline("image-classification", model=model, image_processor=processor, device=device)


def stock_command(folder: Path, device: torch.device) -> list[str]:
    return [sys.executable, "-c", _STOCK_PROCESS, str(folder), str(device)]


def consume(results: Iterable[object]) -> None:
    for result in results:
        if isinstance(result, ImageError):
            raise UsageError(f"An image cannot be timed: {result}")


def stock_tasks(files: Sequence[str], folder: Path, device: torch.device, batch_size: int) -> ScoringTasks:
    model = (classify := stock_pipeline(folder, device)).model
    pixels, turns = torch.randn(batch_size, 3, 224, 224, device=device), cycle(files)
    piped = min(batch_size, _PIPELINE_BATCH)
    return ScoringTasks(
        STOCK,
        "torch",
        "fp32",
        Task(partial(repeat, partial(model, pixels), batch_size), batch_size),
        Task(lambda count: classify(list(islice(turns, count)), batch_size=piped), piped),
        count_operations(partial(model, pixels[:1])),
    )


def detector_tasks(name: str, folder: Path, files: Sequence[str], **options: Any) -> ScoringTasks:
    detector = Detector.load(folder, **options)
    runtime, size, turns = detector.runtime, detector.runtime.batch_size, cycle(files)
    plain = runtime if isinstance(runtime, TorchRuntime) and not options["compile"] else None
    plain = plain or TorchRuntime(*load_model(folder), device=runtime.device, precision="fp32")
    has_exits = getattr(plain.model.config, "exits_early", False)  # Its work then depends on the image.
    batch_count = -(-_VARIED_IMAGES // size) if has_exits else 1

    def from_files(count: int) -> None:
        consume(detector.score_many(islice(turns, count)))

    def queued(count: int) -> None:
        waiting: deque[Callable[[], object]] = deque(maxlen=2)
        for _ in range(count // size):
            waiting.append(runtime.submit(next(batches)))
            if len(waiting) == 2:
                waiting[0]()
        waiting[-1]()

    try:
        distinct = [detector.prepare(file).inputs for file in files[: size * batch_count]]
    except ImageError as error:
        raise UsageError(f"An image cannot be timed: {error}") from error
    rows = list(islice(cycle(distinct), size * batch_count))
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    batches = cycle(groups)
    shares: list[float] = []
    model_only = Task(queued, size)
    if isinstance(runtime, TorchRuntime):
        on_device = map(runtime.run, cycle([runtime.to_device(group) for group in groups]))
        batch: Callable[[], object] = partial(next, on_device)
        if hasattr(runtime.model, "error_maps"):
            batch = _noting_reconstruction(runtime.model, batch, shares)
        model_only = Task(partial(repeat, batch, size), size)
    counted = [plain.to_inputs(open_image(file), None) for file in files[: _VARIED_IMAGES if has_exits else 1]]
    operations = count_operations(lambda: [plain.submit([row])() for row in counted]) / len(counted)
    # For a model that reconstructs, that pass loaded the diffusion model and is the warm-up.
    model_only.warm = slow = hasattr(plain.model, "error_maps") and runtime.device == "cpu"
    files_task = Task(from_files, size, warm=slow)
    return ScoringTasks(name, runtime.name, runtime.precision, model_only, files_task, operations, shares)


def count_operations(run: Callable[[], object]) -> float:
    """Multiplications and additions in matrix products and convolutions."""

    def attention(query: Sequence[int], key: Sequence[int], *_: Any, **__: Any) -> int:
        return 4 * math.prod(query) * key[-2]

    on_cpu = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention}
    with FlopCounterMode(display=False, custom_mapping=on_cpu) as counter:
        run()
    return counter.get_total_flops()


def _noting_reconstruction(model: Any, batch: Callable[[], object], shares: list[float]) -> Callable[[], object]:
    error_maps, taken = model.error_maps, [0.0]

    @torch.compiler.disable
    def timed_maps(pixel_values: torch.Tensor) -> Any:
        start = now()
        maps = error_maps(pixel_values)
        taken[0] = now() - start
        return maps

    def timed_batch() -> None:
        start = now()
        batch()
        shares.append(taken[0] / (now() - start))

    model.error_maps = timed_maps
    return timed_batch
