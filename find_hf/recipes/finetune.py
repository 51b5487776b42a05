"""The recipe of the trainer that fine-tunes a network with an optimiser, epoch by epoch."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from .base import Ascending, PhotometricSettings, Recipe, Settings, Share


class OptimizerSettings(Settings):
    name: Literal["sgd", "adam", "adamw"] = "sgd"
    lr: PositiveFloat = 1e-4
    head_lr: PositiveFloat | None = None
    momentum: Share = 0.9
    nesterov: bool = True
    dampening: Share = 0.0
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = None
    schedule: Literal["cosine", "constant", "step", "plateau"] = "cosine"
    warmup: Share = 0.0
    decay: Share | None = None
    decay_epochs: PositiveInt | None = None
    stop_lr: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.schedule in ("step", "plateau") and not (self.decay and self.decay_epochs):
            raise ValueError(f"the {self.schedule} schedule needs decay and decay_epochs")
        if self.stop_lr and (self.schedule != "plateau" or self.warmup):
            raise ValueError("stop_lr needs the plateau schedule, without warm-up")
        if self.dampening and self.nesterov:
            raise ValueError("dampening needs nesterov = false")
        return self


class AugmentSettings(PhotometricSettings):
    short_side: Annotated[tuple[PositiveInt, PositiveInt], Ascending] | None = None
    crop: Literal["resized", "native", "random", "center"] = "center"
    crop_scale: Annotated[tuple[Share, Share], Ascending] = (0.08, 1.0)
    downscale: Share = 0.0
    downscale_min: Share = 0.25
    flip: Share = 0.0
    color_jitter: Share = 0.0
    erase: Share = 0.0


class SelectionSettings(Settings):
    on: Literal["holdout", "val"] = "holdout"
    holdout: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    max_holdout: Annotated[int, Field(ge=2)] = 4000


class FineTuneRecipe(Recipe):
    epochs: PositiveInt
    label_smoothing: Share = 0.0
    statistics_images: Annotated[int, Field(ge=0)] = 0
    feature_draws: Annotated[int, Field(ge=0)] = 0
    optimizer: OptimizerSettings = OptimizerSettings()
    augment: AugmentSettings = AugmentSettings()
    selection: SelectionSettings = SelectionSettings()
