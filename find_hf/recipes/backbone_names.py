"""The short names that `--backbone` takes. It imports nothing heavy, so that tables can use it too."""

from typing import NamedTuple


class Backbone(NamedTuple):
    """One set of OpenAI's CLIP weights: its names in two libraries, and its repository on the Hub."""

    timm: str
    open_clip: str
    repo: str


BACKBONES = {
    "clip-vit-b32": Backbone(
        "vit_base_patch32_clip_quickgelu_224.openai", "ViT-B-32-quickgelu", "timm/vit_base_patch32_clip_224.openai"
    ),
    "clip-vit-b16": Backbone(
        "vit_base_patch16_clip_quickgelu_224.openai", "ViT-B-16-quickgelu", "timm/vit_base_patch16_clip_224.openai"
    ),
    "clip-vit-l14": Backbone(
        "vit_large_patch14_clip_quickgelu_224.openai", "ViT-L-14-quickgelu", "timm/vit_large_patch14_clip_224.openai"
    ),
    "clip-rn50": Backbone("resnet50_clip.openai", "RN50-quickgelu", "timm/resnet50_clip.openai"),
}


def timm_name(backbone: str) -> str:
    return BACKBONES[backbone].timm if backbone in BACKBONES else backbone.removeprefix("timm/")


def short_name(backbone: str) -> str:
    """The short name of a backbone that has one, however it was spelled. Any other name is returned as it is."""
    name = backbone.removeprefix("hf-hub:").removeprefix("timm/")
    known = (short for short, row in BACKBONES.items() if name in (row.timm, row.repo.removeprefix("timm/")))
    return next(known, backbone)
