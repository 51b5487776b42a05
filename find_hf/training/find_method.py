"""FIND as a trainable method."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt
from timm.models import group_parameters

from ..backbones import build_find
from ..methods import Method
from ..model import registration  # noqa: F401
from ..model.image_processing_find import FindImageProcessor
from ..model.modeling_find import FindForImageClassification
from ..recipes import Settings, Share


class FindOptions(Settings):
    backbone: str = "clip-vit-b16"
    pretrained: bool = True
    backbone_args: dict[str, Any] = {}
    feature_blocks: list[int] | None = None
    inner_features: bool = False
    cascade: bool | dict[Literal["whole_blocks", "crop_blocks", "exits"], list[int]] = False
    native_crop: bool = False
    crop_size: PositiveInt | None = None
    crops: Annotated[int, Field(ge=1, le=64)] = 1
    freeze: Share = 0.0


def build(options: FindOptions) -> tuple[FindForImageClassification, FindImageProcessor]:
    model, processor = build_find(**options.model_dump(exclude={"freeze"}))
    # Random layers are not worth keeping as they are, unless the recipe asks for a head alone.
    if options.pretrained or options.freeze == 1:
        freeze(model, options)
    return model, processor


def as_built(asked: Mapping[str, Any], model: Any, processor: FindImageProcessor) -> dict[str, Any]:
    return {
        "cascade": model.config.exits_early and asked["cascade"],
        "inner_features": any(model.config.blocks_read) and asked["inner_features"],
        "crop_size": asked["crop_size"] and processor.crop_size["height"],
    }


def freeze(model: FindForImageClassification, options: FindOptions) -> None:
    freeze_lower_layers(model.backbone, options.freeze)


def freeze_lower_layers(backbone: Any, share: float) -> None:
    """Freeze that share of timm's layer groups, counted from the input."""
    if share in (0, 1):
        backbone.requires_grad_(share == 0)
        return
    groups = group_parameters(backbone, backbone.group_matcher(coarse=False), return_values=True)
    for index in sorted(groups)[: int(share * len(groups))]:
        for parameter in groups[index]:
            parameter.requires_grad_(False)


FIND = Method(
    FindOptions,
    build,
    Path(__file__).parents[1] / "recipes",
    default_recipe="paper",
    user_recipe="robust",
    freeze=freeze,
    as_built=as_built,
)
