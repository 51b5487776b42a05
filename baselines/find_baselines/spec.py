"""Spec (Zhang et al., 2019): a ResNet-34 on the image's log spectrum."""

import torch
from torch import nn

from .base import BaselineConfig, BaselineModel, BaselineOptions, feature_width, register
from .processing import BaselineImageProcessor, before_crop, square_view


def log_spectrum(images: torch.Tensor) -> torch.Tensor:
    """Per channel and unshifted, with its 5th and 95th percentiles mapped to -1 and 1."""
    spectrum = (torch.fft.fft2(images.float()).abs() + 1e-3).log()
    low, high = spectrum.flatten(2).quantile(spectrum.new_tensor([0.05, 0.95]), dim=2)[..., None, None]
    return (2 * (spectrum - low) / (high - low).clamp_min(1e-6) - 1).clamp(-1, 1)


class SpecConfig(BaselineConfig):
    model_type = "spec"


class SpecForImageClassification(BaselineModel):
    config_class = SpecConfig

    def assemble(self) -> None:
        self.head = nn.Linear(feature_width(self.backbone), 2)

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        blue_first = pixel_values.flip(1)
        return self.head(self.backbone(log_spectrum(blue_first).to(pixel_values.dtype)))


class Options(BaselineOptions):
    backbone: str = "resnet34.tv_in1k"


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    backbone, fields = options.load()
    side = options.image_size
    processor = square_view(side, squash=before_crop(side), image_mean=(0,) * 3, image_std=(1,) * 3)
    return SpecForImageClassification(SpecConfig(**fields), backbone), processor


METHOD = register(SpecForImageClassification, Options, build)
