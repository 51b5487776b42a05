"""Writing a loaded model in each of the formats of `find-hf export`."""

import contextlib
import json
import shutil
import sys
import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn

from ..errors import UsageError
from ..model.records_find import tie_records
from .head_format import save_head
from .licensing import copy_card_and_licences
from .locating import STEPS_FILE, StoredModel
from .ownership import TRAINING_FILES, model_files
from .quiet import no_progress_bars
from .saving import writing_model


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(pixel_values).logits
        return logits


@no_progress_bars()
def export_model(
    model: Any,
    processor: Any,
    output: Path,
    format: str,
    *,
    overwrite: bool = False,
    source: StoredModel | None = None,
    change: str | None = None,
) -> None:
    """The card and the licence of `source` go along. See `copy_card_and_licences` for `change`."""
    if format != "transformers" and not getattr(model.config, "is_plain_classifier", False):
        raise UsageError(f"Only FIND models are exported as {format}.")
    tie_records(model)
    with writing_model(output, overwrite) as staging:
        processor.save_pretrained(staging)
        if format == "transformers":
            model.save_pretrained(staging)
        elif format == "head":
            save_head(model, staging)
        else:
            _save_graph(model, processor, format, staging)
        if source:
            copy_card_and_licences(source, staging, change)
            if source.folder.samefile(output):  # Rewritten in place, it is still the model that was trained here.
                for name in model_files(output) & {*TRAINING_FILES}:
                    shutil.copyfile(output / name, staging / name)


def _save_graph(model: Any, processor: Any, format: str, folder: Path) -> None:
    example = processor([Image.new("RGB", (1, 1))] * 2, return_tensors="pt").pixel_values
    {"onnx": _to_onnx, "openvino": _to_openvino}[format](_Logits(model).eval(), example, folder)
    config = deepcopy(model.config)
    config.auto_map = {}  # The graph replaces the model's classes.
    config.save_pretrained(folder)
    description = _describe(processor, ["batch", *example.shape[1:]], config.id2label)
    (folder / STEPS_FILE).write_text(json.dumps(description, indent=1) + "\n")


def _to_onnx(network: nn.Module, example: torch.Tensor, folder: Path) -> None:
    with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (example,),
            input_names=["pixel_values"],
            output_names=["logits"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.save(folder / "model.onnx")


def _to_openvino(network: nn.Module, example: torch.Tensor, folder: Path) -> None:
    from .openvino_core import ov
    from .tracing import trace

    graph = trace(network, (example,), [[-1, *example.shape[1:]]])
    graph.input().set_names({"pixel_values"})
    graph.output().set_names({"logits"})
    ov.save_model(graph, folder / "model.xml", compress_to_fp16=False)


def _describe(processor: Any, shape: list[Any], labels: dict[int, str]) -> dict[str, Any]:
    crop = "{width} x {height} pixels".format(**processor.crop_size)
    mirror = "Continue an image that is smaller than that to the right and downwards, as numpy.pad(mode='symmetric')."
    if processor.do_resize:
        side, resample = processor.size["shortest_edge"], Image.Resampling(processor.resample).name
        steps = [f"Scale the shorter side to {side} pixels with Pillow's {resample} filter."]
    else:
        steps = ["Do not resize."]
    if processor.views.count == 1:
        steps.append(f"Cut {crop} from the centre.")
    else:
        count, step = processor.views.grid_size, processor.views.alignment
        steps += [
            f"Cut {count} x {count} crops of {crop}, row by row. On each axis crop i starts at "
            f"floor(max(side - crop, 0) * (i + 0.5) / {count})"
            + ("." if processor.do_resize else f", rounded down to a multiple of {step}. Drop repeated places."),
            f"Stack the {processor.crops} with the largest sum of absolute differences between neighbouring pixels, "
            "across and down, in Pillow's mode L. If there are fewer, repeat them in turn.",
        ]
    if processor.whole_view:
        resample = Image.Resampling(processor.resample).name
        steps.append(
            f"Put first in the stack the largest central square, resized to {crop} with Pillow's {resample} filter "
            "and reducing_gap=2."
        )
    search, colours = "regions_find.py", "Ignore colour profiles."
    if processor.views_version > 1:
        search, colours = "pages_find.py", "Convert to sRGB through the colour profile, if there is an intact one."
    if processor.find_picture:
        steps.insert(0, f"Where a picture lies inside a page, frame or border, cut it out as {search} does.")
    return {
        "input": {"name": "pixel_values", "type": "float32", "shape": shape},
        "steps": [
            f"Decode to 8-bit RGB and apply the EXIF orientation. Flatten transparency onto white. {colours}",
            *steps,
            *[mirror] * (not processor.do_resize),
            "Divide by 255, subtract the mean, divide by the std, and put channels before rows and columns.",
        ],
        "mean": processor.image_mean,
        "std": processor.image_std,
        "output": {"name": "logits", "labels": labels, "score": "The softmax of generated; above 0.5 means generated."},
    }
