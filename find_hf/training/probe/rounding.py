"""A frozen ViT's matrix products in 8 bits, which an x86 processor computes at least twice as fast as floats."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

# Without VNNI, a sum of two products overflows if the weights have more than 7 bits.
_LARGEST_WEIGHT = 63
_ZERO = 128


@contextlib.contextmanager
def rounding_patches(vit: Any) -> Iterator[None]:
    """Run a few images inside this. From then on the blocks' linear layers round the patch tokens.

    The class token stays exact. It is what the head reads, and the others' errors mostly cancel as it attends to them.
    """
    seen: dict[nn.Module, list[torch.Tensor]] = {}

    def note(layer: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        if _has_patches(inputs[0]):
            seen.setdefault(layer, []).append(inputs[0][:, 1:].flatten(0, 1))

    with contextlib.ExitStack() as hooks:
        for layer in vit.blocks.modules():
            if type(layer) is nn.Linear:
                hooks.enter_context(layer.register_forward_pre_hook(note))
        yield
    for layer, inputs in seen.items():
        layer.forward = _Rounded(layer, torch.cat(inputs))


class _Rounded:
    """The inputs' means move into the bias, and their spreads are shared with the weights, as in SmoothQuant."""

    def __init__(self, layer: Any, examples: torch.Tensor) -> None:
        self.exact = partial(F.linear, weight=layer.weight, bias=layer.bias)
        spreads = examples.var(0), layer.weight.square().mean(0)
        inputs, weights = (spread.clamp_min(1e-2 * spread.median() + 1e-12) for spread in spreads)
        centre, self.gain = examples.mean(0), (weights / inputs) ** (1 / 6)
        self.shift, self.bias = -centre * self.gain, self.exact(centre)
        weights = layer.weight / self.gain
        self.steps = weights.abs().amax(1).clamp_min(1e-20) / _LARGEST_WEIGHT
        self.packed = torch.ops.onednn.qlinear_prepack((weights / self.steps[:, None]).round().char(), None)

    def __call__(self, tokens: torch.Tensor) -> torch.Tensor:
        if not _has_patches(tokens):
            return self.exact(tokens)
        values = torch.addcmul(self.shift, tokens, self.gain)
        step = torch.maximum(values.amax(-1, True), -values.amin(-1, True)).clamp_min(1e-20) / 127
        # By way of 16 bits, since PyTorch converts floats to bytes slowly.
        integers = values.div_(step).add_(_ZERO + 0.5).short().byte()
        weights = self.packed, self.steps, torch.zeros_like(self.steps, dtype=torch.long)
        result = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, _ZERO, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self.bias, result, step, out=result)
        result[:, 0] = self.exact(tokens[:, 0])
        return result


def _has_patches(tokens: torch.Tensor) -> bool:
    return tokens.ndim == 3 and tokens.shape[1] > 1
