"""Converting a FIND model for `OpenVinoEngine`, and checking the result against PyTorch."""

import contextlib
import gc
import json
import logging
import sys
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from ...errors import ConversionError
from ...images import open_image
from ...images.augment import add_grain
from ...images.photographs import photograph
from ...model.heads_find import CascadeHead
from ...model.image_processing_find import FindImageProcessor
from ...storage.loading import load_model
from ...storage.locating import StoredModel
from ...storage.no_telemetry import import_quietly
from ...storage.runtime import core, ov
from ...storage.tracing import trace
from ..optimising import fold_normalisation, prepare_for_inference
from .converted import EXACT, GRAPH_FILE, HEAD_FILE, SETTINGS_FILE


class _FromBytes(nn.Module):
    def __init__(self, model: Any, processor: FindImageProcessor) -> None:
        super().__init__()
        self.normalise = fold_normalisation(model, processor)
        self.model: Any = prepare_for_inference(model, torch.device("cpu"), "fp32")

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        stack = self.stack(pixels)
        return self.model.features_and_evidence(stack) if self.model.has_evidence else (self.model.features(stack),)

    def stack(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.normalise(pixels.float().permute(0, 3, 1, 2))[None]


class _CascadeFromBytes(_FromBytes):
    """Its head decides which stages run, so it is part of the graph. A `floor` below 0 runs them all."""

    def forward(self, pixels: torch.Tensor, floor: torch.Tensor) -> tuple[torch.Tensor, ...]:  # type: ignore[override]
        return (self.model.logits_by_stages(self.stack(pixels), floor),)


def convert(stored: StoredModel, output: Path, weight_bits: int | None) -> None:
    """With `weight_bits`, 7 or 8, matrix products are in integers."""
    floats = output / ("floats.xml" if weight_bits else GRAPH_FILE)
    examples, head, expected = _write_floats(stored, output, floats)
    gc.collect()  # PyTorch's copy of the weights goes before OpenVINO makes its own.
    found = core.compile_model(floats, "CPU", EXACT)(examples[1])[0]
    if not torch.allclose(head(torch.from_numpy(found)), expected, atol=1e-3, rtol=1e-3):
        raise ConversionError("OpenVINO gives other scores for this model than PyTorch does.")
    if weight_bits:
        graph = core.read_model(floats, config={"ENABLE_MMAP": False})
        for suffix in (".xml", ".bin"):
            floats.with_suffix(suffix).unlink()
        ov.save_model(_quantize(graph, examples, weight_bits), output / GRAPH_FILE, compress_to_fp16=False)


def _write_floats(
    stored: StoredModel, output: Path, graph: Path
) -> tuple[list[list[np.ndarray]], nn.Module, torch.Tensor]:
    """Returns the fixed examples, the head that follows the graph, and PyTorch's logits for the second example."""
    model, processor = load_model(stored)
    if type(processor) is not FindImageProcessor:
        raise ConversionError("OpenVINO needs FIND's own image processor.")
    has_stages = isinstance(model.head, CascadeHead)
    network = (_CascadeFromBytes if has_stages else _FromBytes)(model, processor).eval()
    head = nn.Identity() if has_stages else deepcopy(model.head)
    examples = [[processor.views.stack(image), *[np.array([-1], np.float32)] * has_stages] for image in _fixed_images()]
    inputs = tuple(map(torch.from_numpy, examples[1]))
    ov.save_model(trace(network, inputs, [list(tensor.shape) for tensor in inputs]), graph, compress_to_fp16=False)
    save_file(head.state_dict(), output / HEAD_FILE)
    settings = {"config": model.config.to_dict(), "processor": processor.to_dict()}
    (output / SETTINGS_FILE).write_text(json.dumps(settings))
    return examples, head, head(network(*inputs)[0])


def _quantize(graph: Any, examples: list[list[np.ndarray]], weight_bits: int) -> Any:
    """Only the layers' products. Rounding the pixels, the attention or the residual sums costs far more accuracy."""
    nncf = import_quietly("nncf")
    nncf.set_log_level(logging.ERROR)
    kept = nncf.IgnoredScope(
        types=["ScaledDotProductAttention", "Add", "Divide", "Multiply"],
        patterns=[".*patch_embed", "^aten::linear"],
        validate=False,
    )
    tuning = nncf.AdvancedQuantizationParameters(
        smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=0.5),
        overflow_fix=nncf.OverflowFix.ENABLE if weight_bits == 7 else nncf.OverflowFix.DISABLE,
        disable_bias_correction=True,
    )
    with contextlib.redirect_stdout(sys.stderr):
        return nncf.quantize(
            graph,
            nncf.Dataset(examples),
            subset_size=len(examples),
            model_type=nncf.ModelType.TRANSFORMER,
            ignored_scope=kept,
            advanced_parameters=tuning,
        )


def _fixed_images() -> Iterator[Image.Image]:
    """What int8 is calibrated on: the same on every machine, and never the user's files."""
    for name in ("china", "flower"):
        whole = open_image(photograph(name))
        for left, top in ((0, 0), (320, 0), (0, 170), (320, 170)):
            yield whole.crop((left, top, left + 320, top + 256))
        yield from (whole, whole.reduce(2), add_grain(whole, 15, 0), add_grain(whole, 50, 0))
