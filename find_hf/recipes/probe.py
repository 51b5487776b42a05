"""The recipe of the trainer that fits a head on a frozen backbone's features."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from .base import PhotometricSettings, Recipe, Settings, Share


class DrawSettings(PhotometricSettings):
    downscale: Share = 0.0
    downscale_min: Share = 0.25
    rescale: Share = 0.0
    off_grid: Share = 0.0


class ProbeSettings(Settings):
    recompress: bool = False
    distorted: NonNegativeFloat = 0
    withheld_distortions: tuple[str, ...] = ()
    grainy_share: Share = 0.05
    grainy_weight: NonNegativeFloat = 1.0
    twin_repeats: PositiveInt = 4
    margin: Annotated[int, Field(ge=0, multiple_of=8)] = 32
    twins: tuple[str, ...] = ()
    twin_share: Share = 0.26
    twin_weight: NonNegativeFloat = 1.0
    noise_weight: NonNegativeFloat = 0.06
    view_weight: NonNegativeFloat = 1.0
    penalty: PositiveFloat = 0.05
    folds: Annotated[int, Field(ge=2)] = 5
    false_alarms: Annotated[float, Field(gt=0, lt=0.5)] = 0.025
    real_below: Annotated[float, Field(gt=0, le=0.5)] = 0.5
    units: Annotated[int, Field(ge=0, le=4096, multiple_of=8)] = 0
    exit_changes: Annotated[float, Field(ge=0, lt=0.5)] = 0.008
    new_weight: PositiveFloat = 0.05
    max_images: Annotated[int, Field(ge=4)] = 2000
    int8: bool = False


class ProbeRecipe(Recipe):
    advice = (
        "A recipe with a [probe] table, such as robust, fits a head in one go, so --epochs, --select-on and an "
        "optimiser do not apply. Its key `draws` sets how many examples are made of each image. "
        "To fine-tune the network, pass --recipe quick or --recipe paper."
    )

    draws: PositiveFloat
    augment: DrawSettings = DrawSettings()
    probe: ProbeSettings = ProbeSettings()

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        if "epochs" in values:  # Releases 0.1 and 0.2. The first had no margin, repeats or views.
            values = {
                **values,
                "draws": values["epochs"],
                "augment": {"blur_sigma": (0, 1.5), **values["augment"]},
                "probe": {"margin": 0, "twin_repeats": 1, "view_weight": 0, **values["probe"]},
            }
        return super().from_stored(values)
