"""Converting a FIND model for `OpenVinoRuntime`, and checking the result against PyTorch."""

import gc
import json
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
from ...model.heads_find import NEVER, CascadeHead
from ...model.image_processing_find import FindImageProcessor
from ...model.tokens_find import vit_depth
from ...storage.loading import load_model
from ...storage.locating import StoredModel
from ...storage.openvino_core import core, inferring, ov
from ...storage.tracing import trace
from ..optimising import fold_normalisation, prepare_for_inference
from .converted import CHECK_FILE, GRAPH_FILE, HEAD_FILE, SETTINGS_FILE
from .precisions import EXACT, ON_THIS_THREAD
from .quantising import balancing, round_weights, round_weights_and_inputs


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
    """With `weight_bits`, 7 or 8, matrix products are in integers. A ViT's weights always get 8."""
    floats = output / ("floats.xml" if weight_bits else GRAPH_FILE)
    examples, head, expected, is_vit = _write_floats(stored, output, floats, bool(weight_bits))
    gc.collect()  # PyTorch's copy of the weights goes before OpenVINO makes its own.
    with inferring():
        found = core.compile_model(floats, "CPU", EXACT | ON_THIS_THREAD)(examples[1])[0]
    if not torch.allclose(head(torch.from_numpy(found)), expected, atol=1e-3, rtol=1e-3):
        raise ConversionError("OpenVINO gives other scores for this model than PyTorch does.")
    if weight_bits:
        graph = core.read_model(floats, config={"ENABLE_MMAP": False})
        for suffix in (".xml", ".bin"):
            floats.with_suffix(suffix).unlink()
        graph = round_weights(graph) if is_vit else round_weights_and_inputs(graph, examples, weight_bits)
        ov.save_model(graph, output / GRAPH_FILE, compress_to_fp16=False)


def _write_floats(
    stored: StoredModel, output: Path, graph: Path, for_int8: bool
) -> tuple[list[list[np.ndarray]], nn.Module, torch.Tensor, bool]:
    """Returns the fixed examples, the head after the graph, PyTorch's logits for the second, and if it is a ViT."""
    model, processor = load_model(stored)
    if type(processor) is not FindImageProcessor:
        raise ConversionError("OpenVINO needs FIND's own image processor.")
    has_stages = isinstance(model.head, CascadeHead)
    network = (_CascadeFromBytes if has_stages else _FromBytes)(model, processor).eval()
    head = nn.Identity() if has_stages else deepcopy(model.head)
    examples = [[processor.views.stack(image), *[np.array([-1], np.float32)] * has_stages] for image in _fixed_images()]
    inputs = tuple(map(torch.from_numpy, examples[1]))
    expected, is_vit = head(network(*inputs)[0]), bool(vit_depth(model.backbone))
    if for_int8 and is_vit:
        views = [torch.from_numpy(example[0]) for example in examples]
        with balancing(model.backbone):
            features = torch.cat([model.features(network.stack(pixels)) for pixels in views])
        row = _deepest(model.head, features) if has_stages else 1
        save_file({"pixels": views[row], "logits": model.head(features)[row]}, output / CHECK_FILE)
    ov.save_model(trace(network, inputs, [list(tensor.shape) for tensor in inputs]), graph, compress_to_fp16=False)
    save_file(head.state_dict(), output / HEAD_FILE)
    settings = {"config": model.config.to_dict(), "processor": processor.to_dict()}
    (output / SETTINGS_FILE).write_text(json.dumps(settings))
    return examples, head, expected, is_vit


def _deepest(head: CascadeHead, features: torch.Tensor) -> int:
    """The example that is furthest from leaving at any exit, so that it tests every stage."""
    room = torch.full([len(features)], NEVER)
    for stage, (low, high) in enumerate(head.bounds):
        margin = head.margin(stage, features)
        room = room.minimum(margin - low).minimum(high - margin)
    return int(room.argmax())


def _fixed_images() -> Iterator[Image.Image]:
    """What int8 is calibrated on: the same on every machine, and never the user's files."""
    for name in ("china", "flower"):
        whole = open_image(photograph(name))
        for left, top in ((0, 0), (320, 0), (0, 170), (320, 170)):
            yield whole.crop((left, top, left + 320, top + 256))
        yield from (whole, whole.reduce(2), add_grain(whole, 15, 0), add_grain(whole, 50, 0))
