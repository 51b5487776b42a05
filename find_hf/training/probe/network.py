"""The small network beside each stage's linear fit, for many weightings of the same examples at once.

Generated images are of several kinds that no one plane parts from real pictures. The network reads only the main
directions of the features, and is trained on blurred and blended examples, so that it cannot memorise publishers.
"""

from collections.abc import Sequence

import torch
from torch.nn import functional as F

from ...seeding import seeded

# The network's part in a margin. The linear fit has the rest.
NETWORK_SHARE = 0.6
# With fewer examples it does no better than the linear fit.
FEWEST_EXAMPLES = 2000
_RANK, _STEPS, _BATCH = 192, 1200, 192
_SPREAD, _JITTER, _BLEND, _SMOOTHING = 0.7, 0.25, 0.3, 0.05
# For each weighting: the inner weights and biases, the outer weights, and an intercept.
Weights = tuple[torch.Tensor, ...]


def main_axes(values: torch.Tensor, widths: Sequence[int]) -> torch.Tensor:
    """The principal directions of each stage's own features, side by side and in 8 bits."""
    segments = values.tensor_split(list(widths[:-1]), dim=1)
    rank = min(_RANK, *(side for segment in segments for side in segment.shape))
    with seeded(0):
        axes = [torch.svd_lowrank(segment, rank)[2].T for segment in segments]
    return torch.cat([own * 127 / own.abs().amax(1, keepdim=True) for own in axes], dim=1).round().to(torch.int8)


def margins_of(places: torch.Tensor, weights: Weights) -> torch.Tensor:
    """A row of margins for each weighting."""
    inner, bias, outer, intercept = weights
    return (F.gelu(places @ inner + bias) @ outer + intercept)[..., 0]


def train_networks(places: torch.Tensor, targets: torch.Tensor, shares: torch.Tensor, units: int) -> Weights:
    """A network for each column of `shares`. All get the same random numbers, so that their differences are paired."""
    count, scale = shares.shape[1], _SPREAD / places.square().mean().sqrt()
    with seeded(0):
        inner = (0.05 * torch.randn(places.shape[1], units)).repeat(count, 1, 1)
        weights = inner, torch.zeros(count, 1, units), torch.zeros(count, units, 1), torch.zeros(count, 1, 1)
        optimizer = torch.optim.AdamW([own.requires_grad_() for own in weights], weight_decay=1.0, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=_STEPS)
        ends = shares.T.cumsum(1).contiguous()
        for _ in range(_STEPS):
            rows = torch.searchsorted(ends, torch.rand(_BATCH) * ends[:, -1:])
            inputs, wanted, blend = places[rows] * scale, targets[rows], _BLEND * torch.rand(_BATCH)
            inputs = inputs.lerp(inputs.roll(1, 1), blend[:, None]) + _JITTER * torch.randn(inputs.shape[1:])
            wanted = wanted.lerp(wanted.roll(1, 1), blend) * (1 - 2 * _SMOOTHING) + _SMOOTHING
            optimizer.zero_grad()
            (count * F.binary_cross_entropy_with_logits(margins_of(inputs, weights), wanted)).backward()
            optimizer.step()
            schedule.step()
    inner, bias, outer, intercept = (own.detach() for own in weights)
    return inner * scale, bias, outer * NETWORK_SHARE, intercept * NETWORK_SHARE
