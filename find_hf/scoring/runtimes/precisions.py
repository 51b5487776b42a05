"""Which precision OpenVINO runs a model in on this processor, and with which settings."""

import platform
from functools import cache
from typing import Any

import numpy as np

from ...errors import ConversionError
from ...storage.locating import StoredModel
from ...storage.openvino_core import core, inferring, ov, product_graph

# On ARM, OpenVINO's default mode lets fp32 products be computed in fewer bits.
EXACT: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}
# With a stream, a forked child can be given the dead thread of a model that its parent has freed, and waits for ever.
ON_THIS_THREAD: dict[str, Any] = {"NUM_STREAMS": "0", "INFERENCE_NUM_THREADS": 1}
_MEASURED_IN_INT8 = "vit_base_patch16_clip_quickgelu_224.openai"
_GROUP = 128  # How many of a token's channels share a scale in int8.


def choose_precision(asked: str, model: StoredModel) -> str:
    """`auto` takes int8 only for models built like the default detector, on which its cost was measured."""
    if asked == "bf16" and not has_bf16():
        raise ConversionError("OpenVINO has no bf16 on this processor.")
    if asked != "auto":
        return asked
    if has_bf16():
        return "bf16"
    return "int8" if suits_int8(model) and has_vnni() else "fp32"


def suits_int8(model: StoredModel) -> bool:
    return model.exits_early and model.config["backbone"] == _MEASURED_IN_INT8


def settings_for(precision: str) -> dict[str, Any]:
    if precision == "bf16":
        return {"INFERENCE_PRECISION_HINT": "bf16"}
    return EXACT | ({"DYNAMIC_QUANTIZATION_GROUP_SIZE": str(_GROUP)} if precision == "int8" and has_vnni() else {})


def has_bf16() -> bool:
    """Not by OpenVINO's list of capabilities, which names bf16 also on processors where it would not choose it."""
    return bool(core.get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16)


@cache
def has_vnni() -> bool:
    """OpenVINO does not say, so this tries it: on an x86 processor without VNNI, products of full bytes overflow."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    inputs, weights = (np.full((64, 64), value, np.float32) for value in (255, 127))
    product = core.compile_model(product_graph(inputs.shape, weights, True), "CPU", EXACT | ON_THIS_THREAD)
    with inferring():
        return bool(np.allclose(product(inputs)[0], 64 * 255 * 127))
