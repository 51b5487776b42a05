"""Running any image classifier in PyTorch. On a GPU, transfers are pinned and overlap the work."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from ...model.image_processing_find import FindImageProcessor
from ...model.records_find import tie_records
from ..devices import pick_device, pick_precision, without_cudnn_attention, without_tf32
from ..inputs import Inputs, ToInputs, from_pixels, from_processor, from_views
from ..optimising import fold_normalisation, prepare_for_inference
from .base import Output

if hasattr(os, "register_at_fork"):
    # A forked child would wait for ever for OpenMP's threads, which stayed in the parent.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class TorchRuntime:
    """It takes the model over: see `prepare_for_inference`."""

    name = "torch"

    def __init__(
        self,
        model: PreTrainedModel,
        processor: Any,
        *,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | None = None,
        compile: bool = False,
    ) -> None:
        self._device = pick_device(device)
        self.device = str(self._device)
        if precision == "auto" and not getattr(model.config, "agrees_in_bf16", False):
            precision = "fp32"
        self.precision: str = pick_precision(precision, self._device)
        self.batch_size = batch_size or (8 if self._device.type == "cpu" else 128)
        tie_records(model)
        self.config: dict[str, Any] = model.config.to_dict()
        self.processor = processor
        self.views = processor.views if type(processor) is FindImageProcessor else None
        self.to_inputs: ToInputs = partial(from_processor, processor)
        if isinstance(processor, FindImageProcessor):
            self.to_inputs = partial(from_views, self.views) if self.views else partial(from_pixels, processor)
            self._normalise = fold_normalisation(model.float().to(self._device), processor)
        self.model: Any = prepare_for_inference(model, self._device, self.precision)
        self._compiled = None
        self._exits_early = getattr(model.config, "exits_early", False)
        if compile and self._exits_early:
            # The batch shrinks at each exit, which one graph cannot do. The blocks share a graph for any batch size.
            for block in model.get_submodule("backbone.blocks").children():
                block.compile()
        elif compile:
            self._compiled = torch.compile(self._forward, dynamic=False)
        self._copy_stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None
        self.overlaps = self._copy_stream is not None

    def submit(self, rows: Sequence[Inputs]) -> Callable[[], list[Output]]:
        logits, stopped = (tensor.to("cpu", non_blocking=self.overlaps) for tensor in self.run(self.to_device(rows)))
        done = torch.cuda.current_stream(self._device).record_event() if self.overlaps else None

        def collect() -> list[Output]:
            if done is not None:
                done.synchronize()
            return list(map(Output, logits.numpy(), stopped.bool().tolist()))

        return collect

    @torch.inference_mode()
    @without_tf32()
    def run(self, inputs: dict[str, torch.Tensor]) -> Sequence[torch.Tensor]:
        """For inputs that are on the device already: the logits, and whether each image stopped early."""
        count = len(next(iter(inputs.values())))
        if self._compiled is None:
            with without_cudnn_attention():
                return self._forward(inputs)
        if count < self.batch_size:  # Another batch size would be compiled anew.
            rows = torch.arange(self.batch_size, device=self._device) % count
            inputs = {name: tensor[rows] for name, tensor in inputs.items()}
        return [tensor[:count] for tensor in self._compiled(inputs)]

    def to_device(self, rows: Sequence[Inputs]) -> dict[str, torch.Tensor]:
        return {name: self._transfer([row[name] for row in rows]) for name in rows[0]}

    def _forward(self, inputs: dict[str, torch.Tensor]) -> Sequence[torch.Tensor]:
        if "pixels" in inputs:
            inputs = {"pixel_values": self._normalise(inputs["pixels"].movedim(-1, -3))}
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            if self._exits_early:
                return self.model.cascade.run(self.model.backbone, self.model.head, inputs["pixel_values"])
            logits = self.model(**inputs).logits.float()
        return logits, logits.new_zeros(len(logits))

    def _transfer(self, rows: list[np.ndarray]) -> torch.Tensor:
        if self._copy_stream is None:
            return torch.from_numpy(np.concatenate(rows)).to(self._device)
        pinned = torch.empty((len(rows), *rows[0].shape[1:]), dtype=torch.from_numpy(rows[0]).dtype, pin_memory=True)
        np.concatenate(rows, out=pinned.numpy())
        with torch.cuda.stream(self._copy_stream):
            tensor = pinned.to(self._device, non_blocking=True)
        compute = torch.cuda.current_stream(self._device)
        compute.wait_stream(self._copy_stream)
        tensor.record_stream(compute)
        return tensor
