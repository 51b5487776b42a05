"""A frozen ViT's matrix products in 8 bits, for an x86 processor.

The class token is not rounded. It is what the head reads, and the others' errors mostly cancel as it attends to them.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

# Without VNNI, a sum of two products overflows if the weights have more than 7 bits.
_LARGEST_WEIGHT = 63
_ZERO = 128


class Rounded:
    """A linear layer's forward. `mean` and `variance` are those of each channel of its patch tokens.

    The means move into the bias, and the spreads are shared with the weights, as in SmoothQuant (Xiao et al., 2023).
    """

    def __init__(self, layer: Any, mean: torch.Tensor, variance: torch.Tensor) -> None:
        self.weight, self.exact_bias = layer.weight.data, None if layer.bias is None else layer.bias.data
        spreads = variance, self.weight.square().mean(0)
        inputs, weights = (spread.clamp_min(1e-2 * spread.median() + 1e-12) for spread in spreads)
        self.gain = (weights / inputs) ** (1 / 6)
        self.shift, self.bias = -mean * self.gain, F.linear(mean, self.weight, self.exact_bias)
        weights = self.weight / self.gain
        self.steps = weights.abs().amax(1).clamp_min(1e-20) / _LARGEST_WEIGHT
        self.store(weights.div_(self.steps[:, None]).round_().char())

    def __call__(self, tokens: torch.Tensor) -> torch.Tensor:
        if not _has_patches(tokens):
            return self.exact(tokens)
        values = tokens * self.gain + self.shift
        step = torch.maximum(values.amax(-1, True), -values.amin(-1, True)).clamp_min(1e-20) / 127
        return self.product(values, step, self.exact(tokens[:, :1]))

    def exact(self, tokens: torch.Tensor) -> torch.Tensor:
        return F.linear(tokens, self.weight.float(), self.exact_bias)

    def store(self, integers: torch.Tensor) -> None:
        self.packed = torch.ops.onednn.qlinear_prepack(integers, None)

    def product(self, values: torch.Tensor, step: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
        """The layer's result, with each token rounded to its `step`, and with `first` as the class token's."""
        # By way of 16 bits, since PyTorch converts floats to bytes slowly.
        integers = values.div_(step).add_(_ZERO + 0.5).short().byte()
        weights = self.packed, self.steps, torch.zeros_like(self.steps, dtype=torch.long)
        result = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, _ZERO, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self.bias, result, step, out=result)
        result[:, :1] = first
        return result


class RoundedForOpenVino(Rounded):
    """To be traced with fixed shapes. Without VNNI, OpenVINO has a fast 8-bit kernel only for convolutions."""

    def store(self, integers: torch.Tensor) -> None:
        # As a bias, the zero point also keeps OpenVINO from copying the result into another layout and back.
        self.offsets = -_ZERO * integers.sum(1, dtype=torch.int32) * self.steps
        self.kernel, self.steps = integers[..., None, None], self.steps.view(-1, 1, 1, 1)
        self.weight = self.weight.half()  # For one token, the time goes into reading them.

    def product(self, values: torch.Tensor, step: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
        integers = torch.fake_quantize_per_tensor_affine(values * (1 / step) + _ZERO, 1.0, 0, 0, 255)
        maps = F.conv2d(integers.unsqueeze(1).permute(0, 3, 1, 2), self.kernel.float() * self.steps, self.offsets)
        is_first = torch.from_numpy(np.eye(int(values.shape[1]), 1, dtype=np.float32))
        patches = maps.permute(0, 2, 3, 1).reshape(*map(int, values.shape[:2]), -1) * (step * (1 - is_first))
        return patches + self.bias + is_first * (first - self.bias)


@contextlib.contextmanager
def rounding_patches(vit: Any, kind: type[Rounded] = Rounded) -> Iterator[None]:
    """Run a few images inside this. From then on the blocks' linear layers round the patch tokens."""
    seen: dict[nn.Module, list[torch.Tensor]] = defaultdict(list)

    def note(layer: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        if _has_patches(inputs[0]):
            patches = inputs[0][:, 1:]
            mean = patches.mean(1, keepdim=True)
            seen[layer].append(torch.cat([mean, (patches - mean).square_().mean(1, keepdim=True)], dim=1))

    with contextlib.ExitStack() as hooks:
        for layer in vit.blocks.modules():
            if type(layer) is nn.Linear:
                hooks.enter_context(layer.register_forward_pre_hook(note))
        yield
    for layer, moments in seen.items():
        means, variances = torch.cat(moments).unbind(1)
        layer.forward = kind(layer, means.mean(0), variances.mean(0) + means.var(0, correction=0))


def _has_patches(tokens: torch.Tensor) -> bool:
    return tokens.ndim == 3 and tokens.shape[1] > 1
