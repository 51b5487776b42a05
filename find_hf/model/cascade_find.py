"""The cascade: it reads two views of an image in stages, and stops at the first stage that is sure.

This file is copied into saved models.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import nn
from torch.nn import functional as F
from transformers import initialization

from .heads_find import NEVER, Head, combine, doubt
from .tokens_find import embed, summaries

# For each image, a result and whether it stopped early, so that its crop was not read.
Decided = tuple[torch.Tensor, torch.Tensor]


@dataclass(frozen=True)
class Cascade:
    """Which blocks of a ViT, counted from 1, are read of each view, and after which of the whole view it may stop.

    `sizes` are those of a fitted head's networks and memory.
    """

    whole_blocks: list[int]
    crop_blocks: list[int]
    exits: list[int]
    sizes: dict[str, int] = field(default_factory=dict)

    @classmethod
    def suiting(cls, backbone: Any, **chosen: list[int]) -> "Cascade | None":
        """Blocks that are not chosen are those that suit a ViT of twelve, scaled to this one. None if it is no ViT."""
        if not isinstance(backbone, VisionTransformer):
            return None

        def scaled(blocks: Iterable[int]) -> list[int]:
            return sorted({math.ceil(block * len(backbone.blocks) / 12) for block in blocks})

        whole = chosen.get("whole_blocks", scaled(range(4, 13)))
        exits = chosen.get("exits", [block for block in scaled([6, 9, 12]) if block in whole])
        return cls(whole, chosen.get("crop_blocks", scaled(range(5, 10))), exits)

    def check(self, vit: Any) -> None:
        depth = len(vit.blocks)
        for name, blocks in (("whole_blocks", self.whole_blocks), ("crop_blocks", self.crop_blocks)):
            if not blocks or blocks != sorted({*blocks} & {*range(1, depth + 1)}):
                raise ValueError(f"The cascade's {name} must be blocks from 1 to {depth} in rising order: {blocks}.")
        if self.exits != sorted({*self.exits} & {*self.whole_blocks}):
            raise ValueError(f"The cascade's exits must be among its whole_blocks, in rising order: {self.exits}.")

    def head(self, vit: Any) -> "CascadeHead":
        counts = [self.whole_blocks.index(stop) + 1 for stop in self.exits]
        counts.append(len(self.whole_blocks) + len(self.crop_blocks))
        return CascadeHead([count * vit.embed_dim for count in counts], **self.sizes)

    def features(self, vit: Any, pixel_values: torch.Tensor) -> torch.Tensor:
        """Those of the whole view, and then those of the crop."""
        whole, crop = _two_views(pixel_values)
        return torch.cat([_read(vit, whole, self.whole_blocks), self.crop_features(vit, crop)], dim=1)

    def crop_features(self, vit: Any, crop: torch.Tensor) -> torch.Tensor:
        return _read(vit, crop, self.crop_blocks)

    def step(
        self, vit: Any, head: Any, stage: int, tokens: torch.Tensor, found: list[torch.Tensor], crop: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """A stage's margin, with the tokens and the features that the next one starts from."""
        stops = [0, *self.exits, self.whole_blocks[-1]]
        if stops[stage] < stops[stage + 1]:
            tokens, new = summaries(vit, tokens, self.whole_blocks, stops[stage], stops[stage + 1])
            found = found + new
        features = torch.cat([*found, self.crop_features(vit, crop)] if stage == len(self.exits) else found, dim=1)
        return head.margin(stage, features), tokens, features

    def run(self, vit: Any, head: Any, pixel_values: torch.Tensor, floor: torch.Tensor | float = 0.0) -> Decided:
        """The logits. Each stage runs only on the images whose doubt is above `floor`."""
        whole, crop = _two_views(pixel_values)

        def decide(stage: int, tokens: torch.Tensor, found: list[torch.Tensor], crop: torch.Tensor) -> Decided:
            margin, tokens, features = self.step(vit, head, stage, tokens, found, crop)
            if stage == len(self.exits):
                return margin, torch.zeros_like(margin)
            share = doubt(margin, head.bounds[stage])
            rows, stopped = (share > floor).nonzero()[:, 0], torch.ones_like(margin)
            if not (torch.jit.is_tracing() or torch.compiler.is_exporting()) and not len(rows):
                return margin, stopped
            later, stopped_later = decide(stage + 1, tokens[rows], [features[rows]], crop[rows])
            return margin + share * (margin.scatter(0, rows, later) - margin), stopped.scatter(0, rows, stopped_later)

        margin, stopped = decide(0, embed(vit, whole), [], crop)
        return head.logits(margin), stopped


def _read(vit: Any, view: torch.Tensor, blocks: list[int]) -> torch.Tensor:
    return torch.cat(summaries(vit, embed(vit, view), blocks, 0, blocks[-1])[1], dim=1)


def _two_views(pixel_values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A single view, as fine-tuning crops it, serves as both."""
    return (pixel_values[:, 0], pixel_values[:, 1]) if pixel_values.ndim == 5 else (pixel_values, pixel_values)


class Hidden(nn.Module):
    """A small network for each stage, or none if `units` is 0, and the directions of the features that they read.

    `axes` has, in 8 bits, the `rank` main directions of the features that each stage adds. An image's coordinates on
    them are its place.
    """

    axes: torch.Tensor

    def __init__(self, widths: Sequence[int], rank: int, units: int) -> None:
        super().__init__()
        self.segments = list(pairwise([0, *widths]))
        self.register_buffer("axes", torch.zeros(rank, widths[-1], dtype=torch.int8))
        self.networks: Any = nn.ModuleList(
            nn.ParameterDict(
                {
                    "inner": torch.zeros(units, (stage + 1) * rank),
                    "offsets": torch.zeros(units),
                    "outer": torch.zeros(1, units),
                }
            )
            for stage in range(len(widths) if units else 0)
        )

    def directions(self, stage: int) -> torch.Tensor:
        return F.normalize(self.axes[:, slice(*self.segments[stage])].float())

    def places(self, values: torch.Tensor, stage: int) -> torch.Tensor:
        """From standardised features, on the axes of this stage and those before it."""
        parts = [F.linear(values[:, slice(*self.segments[own])], self.directions(own)) for own in range(stage + 1)]
        return torch.cat(parts, dim=1)

    def forward(self, values: torch.Tensor, stage: int) -> torch.Tensor | float:
        if not self.networks:
            return 0.0
        own = self.networks[stage]
        units = F.gelu(F.linear(self.places(values, stage), own["inner"].float(), own["offsets"].float()))
        return F.linear(units, own["outer"].float())[:, 0]


class Memory(nn.Module):
    """A summary of training examples, with which a head can learn more and keep what it knew. Scoring never reads it.

    `places` are in 8 bits. `margins` are each stage's, from a head that had not seen the example. `roles` is the
    stored name of the examples' forms.
    """

    def __init__(self, stages: int, rank: int, examples: int) -> None:
        super().__init__()
        self.register_buffer("places", torch.zeros(examples, stages * rank, dtype=torch.int8))
        self.register_buffer("scales", torch.zeros(stages * rank))
        self.register_buffer("margins", torch.zeros(examples, stages))
        self.register_buffer("shares", torch.zeros(examples))
        for name in ("labels", "roles"):
            self.register_buffer(name, torch.zeros(examples, dtype=torch.int8))


class CascadeHead(Head):
    """A margin for each stage. Where it lies within that stage's `bounds`, the next stage decides."""

    bounds: torch.Tensor
    takes_networks = True

    def __init__(self, widths: Sequence[int], rank: int = 0, units: int = 0, examples: int = 0) -> None:
        super().__init__(widths, len(widths), 2)
        self.intercepts = nn.Parameter(torch.empty(len(widths)))
        self.register_buffer("bounds", torch.empty(len(widths) - 1, 2))
        self.hidden = Hidden(widths, rank, units) if rank else None
        self.memory = Memory(len(widths), rank, examples) if examples else None

    def margin(self, stage: int, features: torch.Tensor) -> torch.Tensor:
        width = self.widths[stage]
        with torch.autocast(features.device.type, enabled=False):
            values = self.standardise(features[:, :width], width)
            margin = F.linear(values, self.weight[stage : stage + 1, :width].float())[:, 0] + self.intercepts[stage]
            return margin + self.hidden(values, stage) if self.hidden else margin

    def logits(self, margin: torch.Tensor) -> torch.Tensor:
        return torch.stack([-margin, margin], dim=1) / 2 + self.bias

    def margins(self, features: torch.Tensor) -> torch.Tensor:
        """A column for each stage."""
        return torch.stack([self.margin(stage, features) for stage in range(len(self.widths))], dim=1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.logits(combine(self.margins(features), self.bounds))

    def reset(self) -> None:
        super().reset()
        initialization.zeros_(self.intercepts)
        initialization.copy_(self.bounds, torch.tensor([-NEVER, NEVER]))

    def set_fit(
        self, slopes: torch.Tensor, intercepts: torch.Tensor, point: float, bounds: torch.Tensor, hidden: Any
    ) -> None:
        self.hidden = hidden
        self.weight.data.copy_(slopes)
        self.intercepts.data.copy_(intercepts)
        self.bounds.copy_(bounds)
        self.bias.data.copy_(torch.tensor([point, -point]) / 2)

    def distance_from_exits(self, features: torch.Tensor) -> torch.Tensor:
        margins, (low, high) = self.margins(features)[:, :-1], self.bounds.T
        return F.pad(torch.minimum(margins - low, high - margins), (0, 1), value=NEVER).amin(1)
