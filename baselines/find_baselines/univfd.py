"""UnivFD (Ojha et al., 2023): a linear probe on the projected, unnormalised embedding of frozen CLIP."""

from typing import Any

import timm
import torch
from timm.models.vision_transformer import checkpoint_filter_fn

from find_hf.methods import Release
from find_hf.recipes import BACKBONES, timm_name
from find_hf.storage import Released, renamed

from .base import BaselineConfig, BaselineModel, BaselineOptions, feature_width, one_logit, register
from .frozen import FrozenBackboneModel, has_class_tokens
from .processing import BaselineImageProcessor, square_view

_RELEASES = [
    Release(
        "univfd",
        "WisconsinAIVision/UniversalFakeDetect",
        "76a0e3e60a8a06458707a625d269ba815a2e5919",
        "pretrained_weights/fc_weights.pth",
        "2a8efc8e238bf5a491e4fd5999655ed5eb3bbb72",
        generator="progan",
        data="ProGAN and LSUN: 20 classes",
        lacks_backbone=True,
    )
]


class UnivFdConfig(BaselineConfig):
    model_type = "univfd"


class UnivFdForImageClassification(FrozenBackboneModel):
    config_class = UnivFdConfig

    def assemble(self) -> None:
        self.backbone.requires_grad_(False)
        self.head = one_logit(feature_width(self.backbone))

    def frozen_features(self, pixel_values: torch.Tensor) -> torch.Tensor:
        vit = self.backbone
        if has_class_tokens(vit) and vit.global_pool == "token":
            return vit.forward_head(vit.norm(self.class_tokens(pixel_values)[:, -1:]))
        return vit(pixel_values)


class Options(BaselineOptions):
    backbone: str = BACKBONES["clip-vit-l14"].timm


def projection_args(backbone: str) -> dict[str, Any]:
    """timm keeps CLIP's projection in the place of a classifier, where it would otherwise be dropped."""
    name = timm_name(backbone)
    if "_clip" in name and name in timm.list_pretrained():
        return {"num_classes": timm.get_pretrained_cfg(name).num_classes}
    return {}


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    backbone, fields = options.load(**projection_args(options.backbone))
    model = UnivFdForImageClassification(UnivFdConfig(**fields), backbone)
    return model, square_view(options.image_size, padding="constant")


def convert(released: Released) -> tuple[BaselineModel, BaselineImageProcessor]:
    """The release is the linear layer alone. The authors' trainer saves their CLIP too, which it may have tuned."""
    tower = renamed(released.weights, {r"^(?!model\.visual\.)": None, r"^model\.": ""})
    released.shape("fc.weight" if tower else "weight", 2)
    released.identify(_RELEASES)
    model, processor = build(Options(pretrained=not tower))
    released.load_into(model.head, renamed(released.weights, {r"^model\.": None, r"^fc\.": ""}))
    if tower:
        released.load_into(model.backbone, checkpoint_filter_fn(tower, model.backbone))
    return model, processor


METHOD = register(UnivFdForImageClassification, Options, build, convert, _RELEASES)
