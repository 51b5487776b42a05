"""Runtimes run a model on prepared images: PyTorch for any model and device, OpenVINO for FIND on a CPU."""

import logging
import os
import shutil
import sys
from typing import Any

from ...errors import ConversionError, UsageError
from ...storage.locating import StoredModel
from .base import Runtime

logger = logging.getLogger(__name__)

PRECISIONS = ("auto", "fp32", "bf16", "int8")
RUNTIMES = ("auto", "torch", "openvino")
# A smaller model scores thousands of images in the time that compiling it would take.
_WORTH_COMPILING_BYTES = 16 * 2**20


def open_runtime(model: StoredModel, *, runtime: str = "auto", **options: Any) -> Runtime:
    """The fastest runtime that serves these options. With OpenVINO and a filled cache, torch is never imported."""
    if opened := openvino_runtime(model, runtime=runtime, **options):
        return opened

    from ...storage.loading import load_model
    from .pytorch import TorchRuntime

    return TorchRuntime(*load_model(model), **options)


def openvino_runtime(
    model: StoredModel,
    *,
    device: str = "auto",
    precision: str = "auto",
    runtime: str = "auto",
    batch_size: int | None = None,
    compile: bool = False,
) -> Runtime | None:
    """None where PyTorch serves these options better."""
    for option, value, known in (("precision", precision, PRECISIONS), ("runtime", runtime, RUNTIMES)):
        if value not in known:
            raise UsageError(f"The {option} must be one of {', '.join(known)}, not {value!r}.")
    if model.converted:
        from .compiled import open_exported

        return open_exported(model, precision, batch_size)
    required = runtime == "openvino" or precision == "int8"
    fits = model.has_find_head and runtime != "torch" and not compile
    if required and not (fits and device in ("auto", "cpu")):
        raise UsageError("OpenVINO, which int8 needs, runs FIND models on a CPU, without --compile or --runtime torch.")
    if required or (fits and _worth_compiling(model) and _on_cpu(device)):
        from .compiled import OpenVinoRuntime

        try:
            return OpenVinoRuntime(model, precision, batch_size)
        except ConversionError as error:
            if required:
                raise
            logger.warning("%s Scoring with PyTorch instead.", error)
    return None


def _worth_compiling(model: StoredModel) -> bool:
    return model.is_head or sum(path.stat().st_size for path in model.weight_files) >= _WORTH_COMPILING_BYTES


def _on_cpu(device: str) -> bool:
    """Importing torch takes seconds, so it is asked only where the machine shows signs of a GPU."""
    signs = shutil.which("nvidia-smi") or "torch" in sys.modules
    if device == "cpu" or (
        device == "auto" and not signs and not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")))
    ):
        return True
    from ..devices import pick_device

    return pick_device(device).type == "cpu"
