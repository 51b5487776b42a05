"""Converting a FIND model for `OpenVinoRuntime`, and checking the result against PyTorch."""

import gc
import json
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from tqdm import tqdm

from ...errors import ConversionError
from ...images import open_image
from ...images.photographs import NAMES, photograph
from ...model.image_processing_find import FindImageProcessor
from ...model.tokens_find import vit_depth
from ...storage.loading import load_model
from ...storage.locating import StoredModel
from ...storage.openvino_core import core, inferring, ov
from ..rounding import RoundedForScoring, rounding_patches
from .converted import CHECK_FILE, GRAPH_FILE, HEAD_FILE, SETTINGS_FILE
from .networks import EVERY_STAGE, FromBytes
from .precisions import EXACT, ON_THIS_THREAD


def convert(stored: StoredModel, output: Path, int8: bool) -> None:
    """Fill `output` with the files that `converted` names."""
    with tqdm(desc="Converting", total=4 - int8, unit="step", leave=False, disable=None) as progress:
        model, processor = load_model(stored)
        if type(processor) is not FindImageProcessor:
            raise ConversionError("OpenVINO needs FIND's own image processor.")
        if int8 and not vit_depth(model.backbone):
            raise ConversionError(
                f"int8 needs a ViT with a class token, and {model.config.backbone} is none. Use fp32."
            )
        network, has_stages = FromBytes(model, processor), model.config.exits_early
        head = nn.Identity() if has_stages else model.head
        save_file(head.state_dict(), output / HEAD_FILE)
        settings = {"config": model.config.to_dict(), "processor": processor.to_dict()}
        (output / SETTINGS_FILE).write_text(json.dumps(settings))
        progress.update()

        examples = [torch.from_numpy(processor.views.stack(image)) for image in _fixed_images()][: None if int8 else 1]
        with rounding_patches(model.backbone, RoundedForScoring) if int8 else nullcontext():
            features = torch.cat([network.features(pixels) for pixels in examples])
        row = int(model.head.distance_from_exits(features).argmax())  # So that it tests as many stages as it can.
        pixels, logits = examples[row], model.head(features)[row]
        progress.update()

        ov.save_model(network.graph(pixels, fixed_shapes=int8), output / GRAPH_FILE, compress_to_fp16=False)
        del model, network
        gc.collect()  # PyTorch's copy of the weights goes before OpenVINO makes its own.
        progress.update()

        if int8:
            save_file({"pixels": pixels, "logits": logits}, output / CHECK_FILE)
            return
        graph = core.compile_model(output / GRAPH_FILE, "CPU", EXACT | ON_THIS_THREAD)
        with inferring():
            found = graph([pixels.numpy(), *[EVERY_STAGE.numpy()] * has_stages])[0]
        if not torch.allclose(head(torch.from_numpy(found)), logits, atol=1e-3, rtol=1e-3):
            raise ConversionError("OpenVINO gives other scores for this model than PyTorch does.")


def _fixed_images() -> Iterator[Image.Image]:
    """What int8 is calibrated on: the same on every machine, and never the user's files."""
    return (open_image(photograph(name)) for name in NAMES)
