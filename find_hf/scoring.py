"""Scoring a stream of images: decoding runs in threads beside the model, and memory stays bounded."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from itertools import islice
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from .errors import ImageError, UsageError
from .image_processing_find import FindImageProcessor, to_rgb
from .images import ImageSource, peek
from .labels import GENERATED, REAL, label_from_name
from .loading import DEFAULT, load_model
from .runtime import pick_device, pick_precision, prepare_for_inference

# A function in place of an image is called in a decoding thread.
LazySource = ImageSource | Callable[[], ImageSource]
Inputs = dict[str, torch.Tensor]

_LARGE_PIXELS = 30_000_000
_MAX_ASPECT = 100
_one_large_image = threading.Lock()


class Detector:
    """Scores images with FIND or any other image classifier whose labels say real and generated.

    It takes the model over: see `prepare_for_inference`.

    Args:
        device: `auto`, or a torch device name.
        precision: `auto`, `fp32` or `bf16`.
        batch_size: By default 8 on a CPU and 128 elsewhere.
        compile: Use `torch.compile`. It takes about a minute, and pays on a GPU for long runs.
        generated_label: The label that means generated, where the names do not say.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        processor: Any,
        *,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | None = None,
        compile: bool = False,
        generated_label: str | None = None,
    ) -> None:
        self.device = pick_device(device)
        self.precision = pick_precision(precision, self.device)
        self.batch_size = batch_size or (8 if self.device.type == "cpu" else 128)
        self.config, self.processor = model.config, processor
        self._generated = torch.tensor(_generated_classes(model.config.id2label, generated_label), device=self.device)
        self.model: Any = prepare_for_inference(model, self.device, self.precision)
        self._compiled = torch.compile(self._forward, dynamic=False) if compile else None
        self._copy_stream = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None

    @classmethod
    def load(cls, model: str | os.PathLike[str] = DEFAULT, **options: Any) -> "Detector":
        """`model` is a folder, a Hub id or `default`."""
        return cls(*load_model(model), **options)

    def score(self, image: ImageSource) -> float:
        """The softmax of `generated` for one image. Raises `ImageError` if it cannot be read."""
        (result,) = self._submit([self.prepare(image)])()
        if isinstance(result, ImageError):
            raise result
        return result

    def score_many(self, images: Iterable[LazySource]) -> Iterator[float | ImageError]:
        """A score or an error for each image, in order, as they become ready."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        on_cpu = self.device.type == "cpu"
        pool = ThreadPoolExecutor(min(cores, 4 if on_cpu else 16))
        decoding: deque[Future[Inputs | ImageError]] = deque()
        running: deque[Callable[[], list[float | ImageError]]] = deque()
        sources = iter(images)
        try:
            while True:
                room = 2 * self.batch_size - len(decoding)
                decoding.extend(pool.submit(self._try_prepare, source) for source in islice(sources, room))
                if not decoding:
                    break
                running.append(
                    self._submit([decoding.popleft().result() for _ in range(min(self.batch_size, len(decoding)))])
                )
                # A GPU is given its next batch before the last one's scores are awaited.
                if on_cpu or len(running) > 1:
                    yield from running.popleft()()
            for collect in running:
                yield from collect()
        finally:
            pool.shutdown(cancel_futures=True)

    def prepare(self, source: LazySource) -> Inputs:
        """One image as the model's inputs. With our processor they stay bytes, and are normalised on the device."""
        with (
            peek(source() if callable(source) else source) as image,
            _one_large_image if image.width * image.height > _LARGE_PIXELS else nullcontext(),
        ):
            if isinstance(self.processor, FindImageProcessor):
                return {"view": torch.from_numpy(np.array(self.processor.view(image)))[None]}
            if max(image.size) > _MAX_ASPECT * min(image.size):
                raise ImageError(f"{image.width} x {image.height} pixels is too thin for this model's processor")
            return dict(self.processor(images=to_rgb(image), return_tensors="pt"))

    @torch.inference_mode()
    def score_batch(self, inputs: Inputs) -> torch.Tensor:
        """Scores, on the device, for inputs that are there already."""
        count = len(next(iter(inputs.values())))
        if self._compiled is None:
            return self._forward(inputs)
        if count < self.batch_size:  # Another batch size would be compiled anew.
            rows = torch.arange(self.batch_size, device=self.device) % count
            inputs = {name: tensor[rows] for name, tensor in inputs.items()}
        return self._compiled(inputs)[:count]

    def _forward(self, inputs: Inputs) -> torch.Tensor:
        if "view" in inputs:
            inputs = {"pixel_values": self.processor.normalize_pixels(inputs["view"].permute(0, 3, 1, 2))}
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            logits = self.model(**inputs).logits
        return logits.float().softmax(-1)[:, self._generated].sum(-1)

    def _try_prepare(self, source: LazySource) -> Inputs | ImageError:
        try:
            return self.prepare(source)
        except ImageError as error:
            return ImageError(str(error))  # Without its traceback, which holds the decoded image.

    def _submit(self, batch: list[Inputs | ImageError]) -> Callable[[], list[float | ImageError]]:
        """Start on a batch, and return a function that waits for its results."""
        good = [inputs for inputs in batch if not isinstance(inputs, ImageError)]
        scores, done = torch.empty(0), None
        if good:
            inputs = {name: self._to_device([row[name] for row in good]) for name in good[0]}
            scores = self.score_batch(inputs).to("cpu", non_blocking=self._copy_stream is not None)
            if self._copy_stream is not None:
                done = torch.cuda.current_stream(self.device).record_event()

        def collect() -> list[float | ImageError]:
            if done is not None:
                done.synchronize()
            values = iter(scores.tolist())
            return [item if isinstance(item, ImageError) else _finite(next(values)) for item in batch]

        return collect

    def _to_device(self, rows: list[torch.Tensor]) -> torch.Tensor:
        if self._copy_stream is None:
            return torch.cat(rows).to(self.device)
        pinned = torch.empty((len(rows), *rows[0].shape[1:]), dtype=rows[0].dtype, pin_memory=True)
        np.concatenate([row.numpy() for row in rows], out=pinned.numpy())
        with torch.cuda.stream(self._copy_stream):
            tensor = pinned.to(self.device, non_blocking=True)
        compute = torch.cuda.current_stream(self.device)
        compute.wait_stream(self._copy_stream)
        tensor.record_stream(compute)
        return tensor


def _finite(score: float) -> float | ImageError:
    return score if math.isfinite(score) else ImageError("the model gave no finite score")


def _generated_classes(id2label: dict[int, str], generated_label: str | None) -> list[int]:
    labels = {
        index: label_from_name(name) if generated_label is None else int(name == generated_label)
        for index, name in id2label.items()
    }
    if set(labels.values()) != {REAL, GENERATED}:
        names = ", ".join(map(repr, list(id2label.values())[:6])) + (" and more" if len(id2label) > 6 else "")
        raise UsageError(
            f"Cannot tell real from generated by this model's labels: {names}. "
            "It needs at least two; name the one that means generated with --generated-label."
        )
    return [index for index, label in labels.items() if label == GENERATED]
