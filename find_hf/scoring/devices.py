"""Choosing a device and a precision for PyTorch."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ..errors import UsageError

logger = logging.getLogger(__name__)


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is a GPU that this build of PyTorch can use. It is never MPS, which lacks operations that models need."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        if accelerator is None or accelerator.type == "mps":
            return torch.device("cpu")
        if not _has_kernels(accelerator):
            logger.warning("This build of PyTorch has no kernels for this machine's GPU. Using the CPU.")
            return torch.device("cpu")
        return accelerator
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(f"{name!r} is not a device. Use auto, cpu, cuda, cuda:1 or mps.") from None
    present = accelerator and device.type == accelerator.type and (device.index or 0) < torch.accelerator.device_count()
    if device.type != "cpu" and not present:
        raise UsageError(f"This machine has no device {name}.")
    if not _has_kernels(device):
        raise UsageError(f"This build of PyTorch has no kernels for {name}. Install one that has, or use --device cpu.")
    return device


def pick_precision(name: str, device: torch.device) -> str:
    """`auto` is bf16 where the hardware has instructions for it. Emulated, it is several times slower than fp32."""
    if name == "auto":
        if device.type == "cuda":
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
        return "bf16" if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
    if name not in ("fp32", "bf16"):
        raise UsageError(f"In PyTorch the precision must be auto, fp32 or bf16, not {name!r}.")
    return name


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN rounds fp32 to 10 bits, which swamps the faint traces that a detector's filters bring out."""
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    changed = [backend for backend, part in ((cudnn, cudnn.conv), (matmul, matmul)) if part.fp32_precision == "tf32"]
    for backend in changed:
        backend.allow_tf32 = False
    try:
        yield
    finally:
        for backend in changed:
            backend.allow_tf32 = True


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """cuDNN plans anew for each batch size, which takes longer than the batch. Early exits give ever new sizes."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


def _has_kernels(device: torch.device) -> bool:
    """Asked of the build and not tried, since running a kernel would take memory on the first GPU in every process."""
    if device.type != "cuda" or torch.version.hip:
        return True
    major, minor = torch.cuda.get_device_capability(device)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Machine code runs on later GPUs of the same generation, and PTX on all later ones.
    return any((int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major) for kind, a, b in built)
