"""Turning a model's matrix products into 8-bit ones for OpenVINO."""

import contextlib
import io
import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from timm.layers import Attention, Mlp
from timm.models.vision_transformer import Block
from torch import nn

from ...storage.no_telemetry import import_quietly

# The pixels' layer, and the products that are no module of the backbone's, such as the head's.
_KEPT_EXACT = [".*patch_embed", "^aten::linear", "^aten::matmul"]


@torch.no_grad()
def balance(vit: Any, run_examples: Callable[[], object]) -> None:
    """Shift and scale the channels after each norm of a ViT, so that they round well. In floats nothing changes.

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
        run_examples()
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
    """For a ViT. OpenVINO rounds the inputs as it runs, each group of channels on its own scale, so none is clipped."""
    with _nncf() as nncf:
        kept = nncf.IgnoredScope(patterns=_KEPT_EXACT, validate=False)
        return nncf.compress_weights(graph, mode=nncf.CompressWeightsMode.INT8_SYM, ignored_scope=kept)


def round_weights_and_inputs(graph: Any, examples: list[list[np.ndarray]], weight_bits: int) -> Any:
    """For other networks, with the ranges of the examples. Rounding attention or residual sums costs too much."""
    with _nncf() as nncf:
        types = ["ScaledDotProductAttention", "Add", "Divide", "Multiply"]
        tuning = nncf.AdvancedQuantizationParameters(
            smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=0.5),
            overflow_fix=nncf.OverflowFix.ENABLE if weight_bits == 7 else nncf.OverflowFix.DISABLE,
            disable_bias_correction=True,
        )
        return nncf.quantize(
            graph,
            nncf.Dataset(examples),
            subset_size=len(examples),
            model_type=nncf.ModelType.TRANSFORMER,
            ignored_scope=nncf.IgnoredScope(types=types, patterns=_KEPT_EXACT, validate=False),
            advanced_parameters=tuning,
        )


@contextlib.contextmanager
def _nncf() -> Iterator[Any]:
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # Its import looks for CUDA, and warns.
    nncf = import_quietly("nncf")
    nncf.set_log_level(logging.ERROR)
    with contextlib.redirect_stdout(io.StringIO()):
        yield nncf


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
