"""A frozen ViT's matrix products in 8 bits, for an x86 processor.

The class token is not rounded. It is what the head reads, and the others' errors mostly cancel as it attends to them.
"""

import contextlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

# Without VNNI, the products of two neighbouring channels are added in 16 bits. They fit if the weights add up to this.
_LARGEST_PAIR = 127
_ZERO = 128


class Rounded(ABC):
    """A linear layer's forward. `mean` and `variance` are those of each channel of its patch tokens.

    The means move into the bias, and the spreads are shared with the weights, as in SmoothQuant (Xiao et al., 2023).
    """

    def __init__(self, layer: Any, mean: torch.Tensor, variance: torch.Tensor) -> None:
        self.weight, self.exact_bias = layer.weight.data, None if layer.bias is None else layer.bias.data
        spreads = variance, self.weight.square().mean(0)
        inputs, weights = (spread.clamp_min(1e-2 * spread.median() + 1e-12) for spread in spreads)
        self.gain = (weights / inputs) ** (1 / 6)
        self.shift, self.bias = -mean * self.gain, self.exact(mean)
        self.store(self.weight / self.gain)

    def __call__(self, tokens: torch.Tensor) -> torch.Tensor:
        if not _has_patches(tokens):
            return self.exact(tokens)
        return self.product(tokens * self.gain + self.shift, self.exact(tokens[:, :1]))

    def exact(self, tokens: torch.Tensor) -> torch.Tensor:
        return F.linear(tokens, self.weight.float(), self.exact_bias)

    @abstractmethod
    def store(self, weights: torch.Tensor) -> None:
        """Round them, with a step for each row."""

    @abstractmethod
    def product(self, values: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
        """The layer's result, with a step for each token, and with `first` as the class token's."""


class RoundedForTraining(Rounded):
    """In PyTorch. A head's fit averages its errors out, and cached features rest on these steps."""

    def store(self, weights: torch.Tensor) -> None:
        self.steps = weights.abs().amax(1).clamp_min(1e-20) / (_LARGEST_PAIR // 2)
        self.packed = torch.ops.onednn.qlinear_prepack(weights.div_(self.steps[:, None]).round_().char(), None)

    def product(self, values: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
        step = torch.maximum(values.amax(-1, True), -values.amin(-1, True)).clamp_min(1e-20) / 127
        # By way of 16 bits, since PyTorch converts floats to bytes slowly.
        integers = values.div_(step).add_(_ZERO + 0.5).short().byte()
        weights = self.packed, self.steps, torch.zeros_like(self.steps, dtype=torch.long)
        result = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, _ZERO, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self.bias, result, step, out=result)
        result[:, :1] = first
        return result


class RoundedForScoring(Rounded):
    """With the finest steps that fit, to be traced for OpenVINO with fixed shapes.

    It is a convolution, since without VNNI only that has a fast 8-bit kernel there.
    """

    def store(self, weights: torch.Tensor) -> None:
        pairs = weights[:, :-1:2] + weights[:, 1::2]
        steps = torch.maximum(pairs.abs_().amax(1), weights.abs().amax(1)).clamp_min(1e-20) / _LARGEST_PAIR
        integers = weights.div_(steps[:, None]).round_()
        self.sums, self.steps = integers.sum(1) * steps, steps.view(-1, 1, 1, 1)
        # As a bias, the zero point also keeps OpenVINO from copying the result into another layout and back.
        self.kernel, self.offsets = integers.char()[..., None, None], -_ZERO * self.sums
        self.weight = self.weight.half()  # For one token, the time goes into reading them.

    def product(self, values: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
        low, high = values.amin(-1, True), values.amax(-1, True)
        middle, step = (low + high) / 2, (high - low).clamp_min(1e-20) / 254
        integers = torch.fake_quantize_per_tensor_affine((values - middle) * (1 / step) + _ZERO, 1.0, 0, 0, 255)
        maps = F.conv2d(integers.unsqueeze(1).permute(0, 3, 1, 2), self.kernel.float() * self.steps, self.offsets)
        count, length = map(int, values.shape[:2])
        is_first = torch.from_numpy(np.eye(length, 1, dtype=bool))
        patches = maps.permute(0, 2, 3, 1).reshape(count, length, -1) * step + middle * self.sums + self.bias
        return torch.where(is_first, first, patches)


@contextlib.contextmanager
def rounding_patches(vit: Any, kind: type[Rounded]) -> Iterator[None]:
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
