"""Which precision OpenVINO runs a model in on this processor, and with which settings."""

from typing import Any

from ...errors import ConversionError
from ...storage.locating import StoredModel
from ...storage.openvino_core import core, ov
from .base import is_x86

# On ARM, OpenVINO's default mode lets fp32 products be computed in fewer bits.
EXACT: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}
# With a stream, a forked child can be given the dead thread of a model that its parent has freed, and waits for ever.
ON_THIS_THREAD: dict[str, Any] = {"NUM_STREAMS": "0", "INFERENCE_NUM_THREADS": 1}
_MEASURED_IN_INT8 = [
    f"vit_{size}_clip_quickgelu_224.openai" for size in ("base_patch32", "base_patch16", "large_patch14")
]


def choose_precision(asked: str, model: StoredModel) -> str:
    """`auto` takes int8 only for models built like the shipped detectors, on which its cost was measured."""
    if asked == "bf16" and not has_bf16():
        raise ConversionError("OpenVINO has no bf16 on this processor.")
    if asked != "auto":
        return asked
    if has_bf16():
        return "bf16"
    return "int8" if suits_int8(model) and is_x86() else "fp32"


def suits_int8(model: StoredModel) -> bool:
    is_plain = (model.config.get("backbone_args") or {}).keys() <= {"img_size"}
    return model.exits_early and is_plain and model.config["backbone"] in _MEASURED_IN_INT8


def settings_for(precision: str) -> dict[str, Any]:
    return {"INFERENCE_PRECISION_HINT": "bf16"} if precision == "bf16" else EXACT


def has_bf16() -> bool:
    """Not by OpenVINO's list of capabilities, which names bf16 also on processors where it would not choose it."""
    return bool(core.get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16)
