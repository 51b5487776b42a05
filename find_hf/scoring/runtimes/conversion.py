"""Converting a FIND model for `OpenVinoRuntime`, and checking the result against PyTorch."""

import gc
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from ...errors import ConversionError
from ...images import open_image
from ...images.augment import add_grain
from ...images.photographs import photograph
from ...model.image_processing_find import FindImageProcessor
from ...model.tokens_find import vit_depth
from ...storage.loading import load_model
from ...storage.locating import StoredModel
from ...storage.openvino_core import core, inferring, ov
from ...storage.tracing import trace
from ..optimising import fold_normalisation, prepare_for_inference
from .converted import CHECK_FILE, GRAPH_FILE, HEAD_FILE, SETTINGS_FILE
from .precisions import EXACT, ON_THIS_THREAD
from .quantising import balancing, round_weights


class _FromBytes(nn.Module):
    """What the graph computes: from an image's views, as bytes, to the features that `head` reads."""

    def __init__(self, model: Any, processor: FindImageProcessor) -> None:
        super().__init__()
        self.normalise = fold_normalisation(model, processor)
        self.model: Any = prepare_for_inference(model, torch.device("cpu"), "fp32")

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.model.features(self.stack(pixels))

    def stack(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.normalise(pixels.float().permute(0, 3, 1, 2))[None]


class _LogitsFromBytes(_FromBytes):
    """Where the head decides which stages run, it is part of the graph. A `floor` below 0 runs them all."""

    def forward(self, pixels: torch.Tensor, floor: torch.Tensor) -> Any:  # type: ignore[override]
        return self.model.cascade.run(self.model.backbone, self.model.head, self.stack(pixels), floor)


def convert(stored: StoredModel, output: Path, int8: bool) -> None:
    """Fill `output` with the files that `converted` names."""
    model, processor = load_model(stored)
    if type(processor) is not FindImageProcessor:
        raise ConversionError("OpenVINO needs FIND's own image processor.")
    if int8 and not vit_depth(model.backbone):
        raise ConversionError(f"int8 needs a ViT with a class token, and {model.config.backbone} is none. Use fp32.")
    has_stages = model.config.exits_early
    network = (_LogitsFromBytes if has_stages else _FromBytes)(model, processor).eval()
    head = nn.Identity() if has_stages else model.head
    save_file(head.state_dict(), output / HEAD_FILE)
    settings = {"config": model.config.to_dict(), "processor": processor.to_dict()}
    (output / SETTINGS_FILE).write_text(json.dumps(settings))

    examples = [torch.from_numpy(processor.views.stack(image)) for image in _fixed_images()]
    inputs = (examples[1], torch.tensor([-1.0])) if has_stages else (examples[1],)
    expected = network(*inputs)[0] if has_stages else head(network(*inputs))
    if int8:
        save_file(_balance(network, examples), output / CHECK_FILE)
    floats = output / ("floats.xml" if int8 else GRAPH_FILE)
    ov.save_model(trace(network, inputs, [list(tensor.shape) for tensor in inputs]), floats, compress_to_fp16=False)
    del model, network
    gc.collect()  # PyTorch's copy of the weights goes before OpenVINO makes its own.
    with inferring():
        found = core.compile_model(floats, "CPU", EXACT | ON_THIS_THREAD)([tensor.numpy() for tensor in inputs])[0]
    if not torch.allclose(head(torch.from_numpy(found)), expected, atol=1e-3, rtol=1e-3):
        raise ConversionError("OpenVINO gives other scores for this model than PyTorch does.")
    if int8:
        graph = core.read_model(floats, config={"ENABLE_MMAP": False})
        for suffix in (".xml", ".bin"):
            floats.with_suffix(suffix).unlink()
        ov.save_model(round_weights(graph), output / GRAPH_FILE, compress_to_fp16=False)


def _balance(network: _FromBytes, examples: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    """Prepare the ViT's channels for rounding. Returns the example that checks the result, with its logits."""
    model = network.model
    with balancing(model.backbone):
        features = torch.cat([model.features(network.stack(pixels)) for pixels in examples])
    row = int(model.head.distance_from_exits(features).argmax())  # So that it tests every stage.
    return {"pixels": examples[row], "logits": model.head(features)[row]}


def _fixed_images() -> Iterator[Image.Image]:
    """What int8 is calibrated on: the same on every machine, and never the user's files."""
    for name in ("china", "flower"):
        whole = open_image(photograph(name))
        for left, top in ((0, 0), (320, 0), (0, 170), (320, 170)):
            yield whole.crop((left, top, left + 320, top + 256))
        yield from (whole, whole.reduce(2), add_grain(whole, 15, 0), add_grain(whole, 50, 0))
