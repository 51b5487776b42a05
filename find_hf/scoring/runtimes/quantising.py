"""Turning a ViT's matrix products into 8-bit ones for OpenVINO."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from timm.layers import Attention, Mlp
from timm.models.vision_transformer import Block
from torch import nn

from ...storage.openvino_core import ov


@contextlib.contextmanager
def balancing(vit: Any) -> Iterator[None]:
    """Run examples inside this. It then shifts and scales the channels after each norm, so that they round well.

    In floats nothing changes. The ViT's weights must not need gradients.

    A class token is almost the same for every image, and the head reads the little that differs. Rounding would drown
    that in the constant part, so the constant part moves into the next layer's bias. The channels' spreads are then
    shared out between the norm and the layer's weights, as in SmoothQuant (Xiao et al., 2023).
    """
    pairs = dict(_norms_and_layers(vit))
    seen: dict[nn.Module, list[torch.Tensor]] = {norm: [] for norm in pairs}

    def note(norm: nn.Module, _: object, tokens: torch.Tensor) -> None:
        seen[norm].append(torch.stack([tokens[:, 0].mean(0), tokens.mean((0, 1)), tokens.square().mean((0, 1))]))

    with contextlib.ExitStack() as hooks:
        for norm in pairs:
            hooks.enter_context(norm.register_forward_hook(note))
        yield
    for norm, layer in pairs.items():
        centre, mean, square = torch.stack(seen[norm]).mean(0)
        spreads = square - 2 * mean * centre + centre**2, layer.weight.square().mean(0)
        inputs, weights = (spread.clamp_min(1e-3 * spread.median() + 1e-12) for spread in spreads)
        scale = (inputs / weights**2) ** (1 / 6)  # The weights suffer more from rounding, so they count double.
        layer.bias += layer.weight @ centre
        layer.weight *= scale
        norm.bias.sub_(centre).div_(scale)
        norm.weight /= scale


def round_weights(graph: Any) -> Any:
    """Those of the blocks. OpenVINO rounds the inputs as it runs, each group of channels on its own scale."""
    ops, rounded = ov.opset13, {}
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "MatMul" or "backbone.blocks" not in node.friendly_name:
            continue
        weights = node.input_value(1).get_node()
        if weights.get_type_name() != "Constant" or not node.get_attributes()["transpose_b"]:
            continue
        if weights.name not in rounded:
            scales = np.abs(weights.data).max(-1, keepdims=True).clip(min=1e-20) / 127
            rounded[weights.name] = ops.constant(np.rint(weights.data / scales).astype(np.int8)), ops.constant(scales)
        integers, scale = rounded[weights.name]
        node.input(1).replace_source_output(ops.multiply(ops.convert(integers, np.float32), scale).output(0))
    return graph


def _norms_and_layers(vit: Any) -> Iterator[tuple[Any, Any]]:
    """Each norm whose output goes into one linear layer and nowhere else, where both have a bias."""
    for block in vit.blocks:
        if type(block) is not Block:
            continue
        ungated = type(block.attn) is Attention and getattr(block.attn, "gate", None) is None
        pairs = [(block.norm1, block.attn.qkv)] if ungated else []
        pairs += [(block.norm2, block.mlp.fc1)] if type(block.mlp) is Mlp else []
        for norm, layer in pairs:
            if isinstance(norm, nn.LayerNorm) and norm.bias is not None and layer.bias is not None:
                yield norm, layer
