"""FerretNet (Liang et al., 2025): a small network on each pixel's difference from the median of its neighbours."""

import logging
import re
from functools import reduce
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch import nn
from torch.nn import functional as F

from find_hf.methods import Release
from find_hf.recipes import Settings
from find_hf.storage import Released, renamed

from .base import PROGAN_4, BaselineConfig, BaselineModel, register
from .processing import BaselineImageProcessor, square_view

logger = logging.getLogger(__name__)
_SOURCE = "xigua7105/FerretNet", "e92796c1a2fb07ccc57ecd7e718e6dce067be5fa"
_RELEASES = [
    Release(name, *_SOURCE, f"checkpoints/4cls_ckpt/ferretnet-{size}-median-3.pth", digest, "progan", PROGAN_4)
    for name, size, digest in [
        ("ferretnet", "b", "d2f32d2983f4422b184a14b59e48fa6d48edc8f9"),
        ("ferretnet-s", "s", "1673e782284c2f7c3674fc641217500f7d7e6764"),
    ]
]
_NAMES = {
    "^cbr": "backbone.stem",
    r"^feature\.(\d+)\.weight": "backbone.output.weight",
    r"^feature\.(\d+)": r"backbone.stages.\1",
    r"layers\.0\.conv1": "near",
    r"layers\.0\.conv2": "far",
    r"layers\.0\.conv3": "rest.0",
    r"layers\.1": "rest.1",
    r"layers\.3\.depth_wise": "rest.3",
    r"layers\.3\.point_wise": "rest.4",
    r"layers\.4": "rest.5",
    "^logit": "head",
}


def median_residual(images: torch.Tensor) -> torch.Tensor:
    """Each pixel minus the median of its 3 × 3 window, in which it and all beyond the border count as zero."""
    height, width = images.shape[-2:]
    padded = F.pad(images, (1, 1, 1, 1))
    window = [padded[..., top : top + height, left : left + width] for top in range(3) for left in range(3)]
    window[4] = torch.zeros_like(images)
    # Quicker than torch.median: once each row is sorted, only three of the nine values can be the median.
    lows, middles, highs = zip(*(_sorted(*window[start : start + 3]) for start in (0, 3, 6)), strict=True)
    return images - _sorted(reduce(torch.maximum, lows), _sorted(*middles)[1], reduce(torch.minimum, highs))[1]


def _sorted(first: torch.Tensor, second: torch.Tensor, third: torch.Tensor) -> tuple[torch.Tensor, ...]:
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    return torch.minimum(low, third), third.clamp(low, high), torch.maximum(high, third)


class FerretBlock(nn.Module):
    """A residual block of separable convolutions. One that widens also halves the resolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.near, self.far = (
            nn.Conv2d(inputs, outputs, 3, stride, padding=reach, dilation=reach, groups=inputs, bias=False)
            for reach in (1, 2)
        )
        self.rest = nn.Sequential(
            nn.Conv2d(outputs, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1, groups=outputs, bias=False),
            nn.Conv2d(outputs, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        projection = [nn.Conv2d(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.shortcut = nn.Sequential(*projection)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return (self.rest(self.near(features) + self.far(features)) + self.shortcut(features)).relu()


class FerretNetConfig(BaselineConfig):
    model_type = "ferretnet"
    width: int = 96
    depths: list[int] | tuple[int, ...] = (2, 2)


class FerretNetForImageClassification(BaselineModel):
    config_class = FerretNetConfig

    def random_backbone(self) -> Any:
        width, network, stages = self.config.width, nn.Sequential(), nn.Sequential()
        for stride, inputs, outputs in ((1, 3, width // 2), (2, width // 2, width)):
            layer = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
            network.add_module(f"stem{stride}", nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU()))
        for depth in self.config.depths:
            inputs, width = width, 2 * width
            stages.append(nn.Sequential(*(FerretBlock(width if index else inputs, width) for index in range(depth))))
        network.add_module("stages", stages)
        network.add_module("output", nn.Conv2d(width, width, 1, bias=False))
        return network

    def assemble(self) -> None:
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(self.backbone.output.out_channels, 1))

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.head(self.backbone(median_residual(pixel_values)).mean((2, 3)))


class Options(Settings):
    width: Annotated[int, Field(ge=2)] = 96
    depths: list[PositiveInt] = [2, 2]
    image_size: PositiveInt = 224
    pretrained: Literal[False] = False


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    model = FerretNetForImageClassification(FerretNetConfig(width=options.width, depths=options.depths))
    return model, square_view(options.image_size, padding="constant")


def convert(released: Released) -> tuple[BaselineModel, BaselineImageProcessor]:
    width = max(2, released.shape("cbr2.0.weight", 4)[0])
    released.identify(_RELEASES)
    if not released.data:  # Nothing inside a checkpoint tells its filter, so a name that contradicts ours is refused.
        named = re.search(r"-(max|min|avg|median|excmed|retmed|origin)-\d+", released.path.name.lower())
        if named and named[0] != "-median-3":
            raise released.refusal(f"its name says that its filter is {named[0][1:]}, and ours is median-3")
        logger.warning("Assuming a 3 x 3 median filter. Weights from an ablation with another will score wrongly.")
    blocks = [match[1] for name in released.weights if (match := re.match(r"feature\.(\d+)\..*conv1\.", name))]
    depths = [blocks.count(stage) for stage in sorted(set(blocks), key=int)]
    model, processor = build(Options(width=width, depths=depths, image_size=256))
    released.load_into(model, renamed(released.weights, _NAMES))
    return model, processor


METHOD = register(FerretNetForImageClassification, Options, build, convert, _RELEASES)
