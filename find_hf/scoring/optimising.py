"""Rewriting a model in memory so that it scores faster, and more exactly in a narrow precision."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timm.layers import Mlp, PatchEmbed
from timm.layers.activations import QuickGELU
from torch import nn


def prepare_for_inference(model: nn.Module, device: torch.device, precision: str) -> nn.Module:
    """Change a model in place, for scoring only: it can no longer be trained or saved.

    In bf16 only the matrix products are narrowed; run the model under autocast.
    """
    model.eval().requires_grad_(False).float()
    for module in list(model.modules()):
        if type(module) is Mlp and isinstance(module.act, QuickGELU) and isinstance(module.norm, nn.Identity):
            _fuse_quick_gelu(module)
    if precision == "bf16":
        for module in model.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                module.to(torch.bfloat16)
    return model.to(device)


def fold_normalisation(model: Any, processor: Any) -> Callable[[torch.Tensor], torch.Tensor]:
    """Move the processor's scaling into a FIND ViT's patch embedding. Returns what is left to do to pixels of 0 to 255.

    Whole numbers of that size are exact in bf16. Normalised ones are not, and their rounding is the very kind of fine
    noise that a detector reads: it would be most of bf16's error.
    """
    embedding: Any = getattr(getattr(model, "backbone", None), "patch_embed", None)
    is_plain = getattr(model.config, "is_plain_classifier", False)
    if not is_plain or type(embedding) is not PatchEmbed or embedding.dynamic_img_pad:
        return processor.normalize_pixels
    layer = embedding.proj
    mean, std = (255 * layer.weight.new_tensor(v).view(-1, 1, 1) for v in (processor.image_mean, processor.image_std))
    centre = mean.round()
    layer.weight = nn.Parameter(layer.weight.data / std, requires_grad=False)
    bias = (layer.weight * (centre - mean)).sum((1, 2, 3)) + (0 if layer.bias is None else layer.bias.data)
    layer.bias = nn.Parameter(bias, requires_grad=False)
    return partial(torch.sub, other=centre)


def _fuse_quick_gelu(mlp: Mlp) -> None:
    """x·sigmoid(ax) is SiLU(ax) / a. With `a` moved into the weights, three passes over memory become one."""
    for parameter in mlp.fc1.parameters():
        parameter.data = parameter.data * 1.702
    mlp.fc2.weight.data = mlp.fc2.weight.data / 1.702
    mlp.act = nn.SiLU(inplace=True)
