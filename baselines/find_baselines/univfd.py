"""UnivFD (Ojha et al., 2023): a linear probe on the projected, unnormalised embedding of frozen CLIP."""

from typing import Any

import timm
import torch

from find_hf.backbones import ALIASES

from .base import BaselineConfig, BaselineModel, BaselineOptions, feature_width, one_logit, register
from .processing import BaselineImageProcessor, square_view


class UnivFdConfig(BaselineConfig):
    model_type = "univfd"


class UnivFdForImageClassification(BaselineModel):
    config_class = UnivFdConfig

    def assemble(self) -> None:
        self.backbone.requires_grad_(False)
        self.head = one_logit(feature_width(self.backbone))

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.head(self.backbone(pixel_values))


class Options(BaselineOptions):
    backbone: str = "vit_large_patch14_clip_quickgelu_224.openai"


def projection_args(backbone: str) -> dict[str, Any]:
    """timm keeps CLIP's projection in the place of a classifier, where it would otherwise be dropped."""
    name = ALIASES.get(backbone, backbone).removeprefix("timm/")
    if "_clip" in name and name in timm.list_pretrained():
        return {"num_classes": timm.get_pretrained_cfg(name).num_classes}
    return {}


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    backbone, fields = options.load(**projection_args(options.backbone))
    model = UnivFdForImageClassification(UnivFdConfig(**fields), backbone)
    return model, square_view(options.image_size, padding="constant")


METHOD = register(UnivFdForImageClassification, Options, build)
