"""GramNet (Liu et al., 2020): a ResNet-18 with texture descriptors from the Gram matrices of six layers."""

import torch
from pydantic import PositiveInt
from torch import nn
from torchvision.ops import Conv2dNormActivation

from .base import BaselineConfig, BaselineModel, BaselineOptions, register, require_resnet
from .processing import BaselineImageProcessor, square_view

_WIDTH = 32


def gram_matrix(features: torch.Tensor) -> torch.Tensor:
    flat = features.flatten(2)
    return flat @ flat.transpose(1, 2) / (flat.shape[1] * flat.shape[2])


class GramBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = Conv2dNormActivation(channels, _WIDTH)
        self.describe = nn.Sequential(Conv2dNormActivation(1, 16, stride=2), Conv2dNormActivation(16, _WIDTH, stride=2))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.describe(gram_matrix(self.reduce(features))[:, None]).mean((2, 3))


class GramNetConfig(BaselineConfig):
    model_type = "gramnet"


class GramNetForImageClassification(BaselineModel):
    config_class = GramNetConfig

    def assemble(self) -> None:
        require_resnet(self.backbone, "gramnet")
        stem, *stages, last = (stage["num_chs"] for stage in self.backbone.feature_info)
        self.grams = nn.ModuleList(GramBlock(channels) for channels in (3, stem, stem, *stages))
        self.gram_scale = nn.Parameter(torch.ones(1))
        self.head = nn.Sequential(nn.Linear(last + 6 * _WIDTH, 512), nn.ReLU(), nn.Dropout(0.5), nn.Linear(512, 2))

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        resnet = self.backbone
        taps = [pixel_values.flip(1)]  # Blue first.
        taps.append(resnet.act1(resnet.bn1(resnet.conv1(taps[0]))))
        for stage in (resnet.maxpool, resnet.layer1, resnet.layer2, resnet.layer3):
            taps.append(stage(taps[-1]))
        textures = [self.gram_scale * gram(tap) for gram, tap in zip(self.grams, taps, strict=True)]
        return self.head(torch.cat([resnet.layer4(taps[-1]).mean((2, 3)), *textures], dim=1))


class Options(BaselineOptions):
    backbone: str = "resnet18.tv_in1k"
    image_size: PositiveInt = 512


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    backbone, fields = options.load()
    side = options.image_size
    unnormalised = square_view(side, squash=side, image_mean=(0,) * 3, image_std=(1 / 255,) * 3)
    return GramNetForImageClassification(GramNetConfig(**fields), backbone), unnormalised


METHOD = register(GramNetForImageClassification, Options, build)
