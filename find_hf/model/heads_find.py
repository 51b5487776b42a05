"""The layers between a backbone's features and the logits. This file is copied into saved models.

They always compute in fp32, so that scores are not rounded.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from transformers import initialization

# The bound of a stage that never exits.
NEVER = 1e4
# Over this much margin a stage hands over to the next, so that a score never jumps.
HANDOVER = 0.25


class Head(nn.Module):
    """`widths` has, for each stage, the number of features that it reads, counted from the first."""

    mean: torch.Tensor
    std: torch.Tensor
    # Whether a fit may give each stage a small network, and the head a memory of its examples.
    takes_networks = False

    def __init__(self, widths: Sequence[int], rows: int, num_labels: int) -> None:
        super().__init__()
        self.widths = list(widths)
        self.weight = nn.Parameter(torch.empty(rows, widths[-1]))
        self.bias = nn.Parameter(torch.empty(num_labels))
        self.register_buffer("mean", torch.empty(widths[-1]))
        self.register_buffer("std", torch.empty(widths[-1]))

    def standardise(self, features: torch.Tensor, width: int | None = None) -> torch.Tensor:
        return (features.float() - self.mean[:width].float()) / self.std[:width].float()

    def reset(self) -> None:
        """Give every tensor that was not loaded its first value."""
        initialization.normal_(self.weight, std=1e-3)
        initialization.zeros_(self.bias)
        initialization.zeros_(self.mean)
        initialization.ones_(self.std)

    def set_fit(
        self, slopes: torch.Tensor, intercepts: torch.Tensor, point: float, bounds: torch.Tensor, hidden: Any
    ) -> None:
        """Take each stage's fit on standardised features, with the margin `point` moved to 0."""
        halves = torch.tensor([-0.5, 0.5])
        self.weight.data.copy_(halves[:, None] * slopes)
        self.bias.data.copy_(halves * (intercepts - point))

    def distance_from_exits(self, features: torch.Tensor) -> torch.Tensor:
        """For each image, the least change of a margin that would make it stop before the last stage."""
        return torch.full([len(features)], NEVER)


class FindHead(Head):
    """A linear layer on standardised features."""

    def __init__(self, width: int, num_labels: int) -> None:
        super().__init__([width], num_labels, num_labels)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return F.linear(self.standardise(features), self.weight.float(), self.bias.float())


def doubt(margin: torch.Tensor, bounds: torch.Tensor) -> torch.Tensor:
    """The later stages' part in the result: 1 within the bounds, and 0 where this stage is sure."""
    return (1 + torch.minimum(margin - bounds[0], bounds[1] - margin) / HANDOVER).clamp(0, 1).detach()


def combine(margins: torch.Tensor, bounds: torch.Tensor) -> torch.Tensor:
    """One margin for each image, from a column of margins for each stage."""
    result = margins[:, -1]
    for stage in reversed(range(len(bounds))):
        own = margins[:, stage]
        result = own + doubt(own, bounds[stage]) * (result - own)
    return result
