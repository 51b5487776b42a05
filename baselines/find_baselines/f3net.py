"""F3Net (Qian et al., 2020): two Xceptions, on frequency bands and on local frequency statistics, that mix twice."""

from copy import deepcopy
from typing import Any

import torch
from pydantic import PositiveInt
from timm.models.xception import Xception
from torch import nn

from find_hf.errors import UsageError

from .base import BaselineConfig, BaselineModel, BaselineOptions, register
from .frequency import Decomposition, LocalStatistics
from .processing import SIGNED, BaselineImageProcessor, square_view


def _stream(xception: Any, tiles: int, stride: int) -> nn.ModuleList:
    """An Xception for `3 * tiles` channels, in three parts: up to block 7, up to block 12, and the rest."""
    first = nn.Conv2d(3 * tiles, xception.conv1.out_channels, 3, stride, bias=False)
    first.weight.data = xception.conv1.weight.data.repeat(1, tiles, 1, 1) / tiles
    parts = [
        ["bn1", "act1", "conv2", "bn2", "act2", *(f"block{number}" for number in range(1, 8))],
        [f"block{number}" for number in range(8, 13)],
        ["conv3", "bn3", "act3", "conv4", "bn4", "act4"],
    ]
    stages = [nn.Sequential(*(getattr(xception, name) for name in names)) for names in parts]
    stages[0].insert(0, first)
    return nn.ModuleList(stages)


class MixBlock(nn.Module):
    """Each stream receives the other, weighted by an attention that both share. Its gates start shut."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.queries = nn.ModuleList(nn.Conv2d(channels, channels, 1) for _ in range(2))
        self.keys = nn.ModuleList(nn.Conv2d(channels, channels, 1) for _ in range(2))
        self.outputs = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channels, channels, 1, groups=channels), nn.BatchNorm2d(channels)) for _ in range(2)
        )
        self.gates = nn.Parameter(torch.zeros(2))

    def forward(self, streams: list[torch.Tensor]) -> list[torch.Tensor]:
        first, second = (self.queries[i](streams[i]) @ self.keys[i](streams[i]).transpose(2, 3) for i in range(2))
        attention, gates = (first + second).softmax(-1), 2 * self.gates.sigmoid() - 1
        return [streams[i] + self.outputs[i](streams[1 - i] * attention * gates[i]) for i in range(2)]


class F3NetConfig(BaselineConfig):
    model_type = "f3net"
    image_size: int = 299


class F3NetForImageClassification(BaselineModel):
    config_class = F3NetConfig

    def assemble(self) -> None:
        if not isinstance(self.backbone, Xception) or self.config.image_size % 2 == 0:
            raise UsageError("f3net needs the backbone legacy_xception and an odd image_size.")
        self.decomposition, self.statistics = Decomposition(self.config.image_size), LocalStatistics()
        self.backbone = nn.ModuleList([_stream(deepcopy(self.backbone), 4, 2), _stream(self.backbone, 2, 1)])
        self.mixers = nn.ModuleList([MixBlock(728), MixBlock(1024)])
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(4096, 2))

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        with torch.autocast(pixel_values.device.type, enabled=False):
            streams = [self.decomposition(pixel_values), self.statistics(pixel_values)]
        for part in range(3):
            streams = [network[part](stream) for network, stream in zip(self.backbone, streams, strict=True)]
            if part < 2:
                streams = self.mixers[part](streams)
        return self.head(torch.cat(streams, dim=1).mean((2, 3)))


class Options(BaselineOptions):
    backbone: str = "legacy_xception.tf_in1k"
    image_size: PositiveInt = 299


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    backbone, fields = options.load()
    model = F3NetForImageClassification(F3NetConfig(**fields, image_size=options.image_size), backbone)
    return model, square_view(options.image_size, squash=options.image_size, **SIGNED)


METHOD = register(F3NetForImageClassification, Options, build)
