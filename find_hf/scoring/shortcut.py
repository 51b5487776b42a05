"""Letting a model from `from_pretrained`, and so a `pipeline`, score through OpenVINO."""

import os
from typing import Any

import numpy as np
import torch

from ..errors import UsageError
from ..model.records_find import weights_digest
from ..storage.loading import load_model
from ..storage.locating import resolve_model
from .runtimes import openvino_runtime
from .runtimes.base import Runtime


def add_shortcut(model: Any, runtime: str) -> None:
    """Where `detect` would take PyTorch, as on a GPU, the model is left as it is."""
    if not hasattr(model, "shortcut") or not os.path.isdir(model.name_or_path):
        raise UsageError("`runtime` is for a FIND classifier in a folder. Pass find_hf.pretrained(MODEL) as its path.")
    stored = resolve_model(model.name_or_path)
    if opened := openvino_runtime(stored, runtime=runtime):
        original, processor = load_model(stored)
        if _identity(original) != _identity(model):
            raise UsageError("`runtime` runs a model as it is stored, so it goes with no argument that changes it.")
        model.shortcut = Shortcut(opened, model.requires_grad_(False), processor)


class Shortcut:
    """PyTorch still runs what the converted model cannot: training, changed weights, and pixels that no file has."""

    def __init__(self, runtime: Runtime, model: Any, processor: Any) -> None:
        self.runtime, self._state = runtime, _state(model)
        self._mean, self._std = (255 * np.float32(values) for values in (processor.image_mean, processor.image_std))
        views = processor.views
        self._shape = (*[views.count] * (views.count > 1), 3, *views.size[::-1])

    def __call__(self, model: Any, pixel_values: torch.Tensor) -> torch.Tensor | None:
        if torch.jit.is_tracing() or torch.compiler.is_compiling() or model.training or pixel_values.requires_grad:
            return None
        if pixel_values.shape[1:] != self._shape or not len(pixel_values) or _state(model) != self._state:
            return None
        values = pixel_values.movedim(-3, -1).numpy() * self._std + self._mean
        pixels = values.round().clip(0, 255)
        if not np.abs(values - pixels).max() < 1e-2:
            return None
        outputs = self.runtime.submit([{"pixels": row} for row in np.ascontiguousarray(pixels, np.uint8)])()
        return torch.from_numpy(np.stack([output.logits for output in outputs])).float()

    def __reduce__(self) -> Any:
        """A copy of the model has weights of its own, and no shortcut."""
        return type(None), ()


def _identity(model: Any) -> tuple[Any, ...]:
    config = model.config
    return weights_digest(model.state_dict().values()), model.dtype, config.backbone_args, config.cascade


def _state(model: Any) -> list[tuple[int, int, bool]]:
    """It changes when a tensor is moved, replaced, written to or made trainable."""
    tensors = (*model.parameters(), *model.buffers())
    return [(own.data_ptr(), 0 if own.is_inference() else own._version, own.requires_grad) for own in tensors]
