"""Choosing a device and a precision, and preparing a model to run fast there."""

import torch
from timm.layers import Mlp
from timm.layers.activations import QuickGELU
from torch import nn

from .errors import UsageError


def pick_device(name: str = "auto") -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return accelerator or torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(f"{name!r} is not a device. Use auto, cpu, cuda, cuda:1 or mps.") from None
    present = accelerator and device.type == accelerator.type and (device.index or 0) < torch.accelerator.device_count()
    if device.type != "cpu" and not present:
        raise UsageError(f"This machine has no device {name}.")
    return device


def pick_precision(name: str, device: torch.device) -> str:
    """`auto` is bf16 where the hardware has instructions for it. Emulated, it is several times slower than fp32."""
    if name == "auto":
        if device.type == "cuda":
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
        return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"
    if name not in ("fp32", "bf16"):
        raise UsageError(f"In PyTorch the precision must be auto, fp32 or bf16, not {name!r}.")
    return name


def prepare_for_inference(model: nn.Module, device: torch.device, precision: str) -> nn.Module:
    """Change a model in place, for scoring only: it can no longer be trained or saved.

    In bf16 only the matrix products are narrowed; run the model under autocast.
    """
    model.eval().requires_grad_(False).float()
    # Fusing scales the activations, which the head may read.
    read = {f"backbone.blocks.{number - 1}.mlp" for number in getattr(model, "neuron_blocks", ())}
    for module in [module for name, module in model.named_modules() if name not in read]:
        if type(module) is Mlp and isinstance(module.act, QuickGELU) and isinstance(module.norm, nn.Identity):
            _fuse_quick_gelu(module)
    if precision == "bf16":
        for module in model.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                module.to(torch.bfloat16)
    return model.to(device)


def _fuse_quick_gelu(mlp: Mlp) -> None:
    """x·sigmoid(ax) is SiLU(ax) / a. With `a` moved into the weights, three passes over memory become one."""
    for parameter in mlp.fc1.parameters():
        parameter.data = parameter.data * 1.702
    mlp.fc2.weight.data = mlp.fc2.weight.data / 1.702
    mlp.act = nn.SiLU(inplace=True)
