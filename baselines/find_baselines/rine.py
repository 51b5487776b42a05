"""RINE (Koutlis and Papadopoulos, 2024): a small network on the class tokens of all of frozen CLIP's blocks."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import nn

from find_hf.errors import UsageError
from find_hf.methods import Release
from find_hf.storage import Released, renamed

from .base import PROGAN_4, BaselineConfig, BaselineModel, BaselineOptions, register
from .frozen import FrozenBackboneModel, has_class_tokens
from .processing import BaselineImageProcessor, square_view

_SOURCE = "mever-team/rine", "9b7fd5857cc205d0412be6aeee0d7611b95bd620"
_RELEASES = [
    Release(name, *_SOURCE, f"ckpt/model_{file}_trainable.pth", digest, generator, data, lacks_backbone=True)
    for name, file, digest, generator, data in [
        ("rine", "4class", "bf5cd4053b5eaf64a0bd52cdb6bd0dbd9a8bc457", "progan", PROGAN_4),
        ("rine-1", "1class", "802e8dce29925de10a8f4bfd96c4b627d0c0cdfe", "progan", "ProGAN and LSUN: horse"),
        ("rine-2", "2class", "b8418b5884fd1fc1dba79bea91f41ab2341673d8", "progan", "ProGAN and LSUN: chair, horse"),
        ("rine-ldm", "ldm", "6b225b2aeae4f52e99a7fb675d8bcb736aea4a2e", "ldm", "Latent Diffusion, LSUN and COCO"),
    ]
]


def _dense(inputs: int, width: int, layers: int) -> list[nn.Module]:
    sizes = [inputs] + [width] * (layers - 1)
    return [part for size in sizes for part in (nn.Linear(size, width), nn.ReLU(), nn.Dropout())]


class RineConfig(BaselineConfig):
    model_type = "rine"
    width: int = 1024
    layers: int = 2


class RineForImageClassification(FrozenBackboneModel):
    config_class = RineConfig

    def assemble(self) -> None:
        vit, width, layers = self.backbone.requires_grad_(False), self.config.width, self.config.layers
        if not has_class_tokens(vit):
            raise UsageError("rine needs a plain vision transformer with a class token, such as clip-vit-l14.")
        self.each_block = nn.Sequential(nn.Dropout(), *_dense(vit.embed_dim, width, layers))
        self.importance = nn.Parameter(torch.randn(1, len(vit.blocks), width))
        self.all_blocks = nn.Sequential(nn.Dropout(), *_dense(width, width, layers))
        self.head = nn.Sequential(*_dense(width, width, 2), nn.Linear(width, 1))

    def frozen_features(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.class_tokens(pixel_values)[:, :-1]

    def decide(self, features: torch.Tensor) -> torch.Tensor:
        return self.head(self.all_blocks((self.importance.softmax(1) * self.each_block(features)).sum(1)))


class Options(BaselineOptions):
    backbone: str = "clip-vit-l14"
    width: PositiveInt = 1024
    layers: PositiveInt = 2


def build(options: Options, **view: Any) -> tuple[BaselineModel, BaselineImageProcessor]:
    backbone, fields = options.load()
    model = RineForImageClassification(RineConfig(**fields, width=options.width, layers=options.layers), backbone)
    return model, square_view(options.image_size, padding="constant", **view)


def convert(released: Released) -> tuple[BaselineModel, BaselineImageProcessor]:
    """The checkpoints hold no CLIP, so OpenAI's is fetched."""
    width = released.shape("alpha", 3)[2]
    layers = max(1, sum(name.startswith("proj1.") for name in released.weights) // 2)
    generator = released.identify(_RELEASES)
    if generator is None and (width, layers) == (1024, 4):
        raise released.refusal(
            "the authors score one crop with their ProGAN weights of this size and ten with their Latent Diffusion "
            "weights. Say which these are, with --trained-on progan or --trained-on ldm"
        )
    model, processor = build(Options(width=width, layers=layers), ten_crops=generator == "ldm")
    weights = renamed(released.weights, {"^alpha": "importance", "^proj1": "each_block", "^proj2": "all_blocks"})
    released.load_into(model, model.backbone.state_dict(prefix="backbone.") | weights)
    return model, processor


METHOD = register(RineForImageClassification, Options, build, convert, _RELEASES)
