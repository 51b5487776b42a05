"""Recipes: TOML files that say how a method is trained. An unknown key is an error."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from pydantic import ValidationError as PydanticError

from ..errors import UsageError


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("the lower end comes first")
    return span


Share = Annotated[float, Field(ge=0, le=1)]
Quality = Annotated[int, Field(ge=1, le=100)]
Ascending = AfterValidator(_ascending)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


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


class AugmentSettings(Settings):
    short_side: Annotated[tuple[PositiveInt, PositiveInt], Ascending] | None = None
    crop: Literal["resized", "native", "random", "center"] = "center"
    crop_scale: Annotated[tuple[Share, Share], Ascending] = (0.08, 1.0)
    downscale: Share = 0.0
    downscale_min: Share = 0.25
    flip: Share = 0.0
    color_jitter: Share = 0.0
    blur: Share = 0.0
    grain: Share = 0.0
    grain_sigma: Annotated[tuple[NonNegativeFloat, NonNegativeFloat], Ascending] = (1.0, 20.0)
    jpeg: Share = 0.0
    jpeg_quality: Annotated[tuple[Quality, Quality], Ascending] = (60, 100)
    erase: Share = 0.0
    rescale: Share = 0.0
    greyscale: Share = 0.0
    off_grid: Share = 0.0


class NoiseSettings(Settings):
    epsilon: NonNegativeFloat = 50.0
    kinds: tuple[Literal["real", "fake", "pure"], ...] = ()


class SelectionSettings(Settings):
    on: Literal["holdout", "val"] = "holdout"
    holdout: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    max_holdout: Annotated[int, Field(ge=2)] = 4000


class ProbeSettings(Settings):
    treatments: PositiveInt = 2
    twin_repeats: PositiveInt = 1
    margin: Annotated[int, Field(ge=0, multiple_of=8)] = 0
    twins: tuple[str, ...] = ()
    twin_share: Share = 0.4
    twin_weight: NonNegativeFloat = 1.0
    noise_weight: NonNegativeFloat = 0.06
    view_weight: NonNegativeFloat = 0.0
    penalty: PositiveFloat = 0.05
    folds: Annotated[int, Field(ge=2)] = 5
    false_alarms: Annotated[float, Field(gt=0, lt=0.5)] = 0.025
    max_images: Annotated[int, Field(ge=4)] = 2000


LOOP_ONLY = (
    *("optimizer", "selection", "label_smoothing", "statistics_images"),
    *(f"augment.{key}" for key in ("short_side", "crop", "crop_scale", "flip", "color_jitter", "erase")),
)
_PROBE_ONLY = ("augment.rescale", "augment.greyscale", "augment.off_grid")


class Recipe(Settings):
    name: str
    epochs: PositiveInt
    batch_size: PositiveInt
    label_smoothing: Share = 0.0
    statistics_images: Annotated[int, Field(ge=0)] = 0
    model: dict[str, Any] = {}
    optimizer: OptimizerSettings = OptimizerSettings()
    augment: AugmentSettings = AugmentSettings()
    noise: NoiseSettings = NoiseSettings()
    selection: SelectionSettings = SelectionSettings()
    probe: ProbeSettings | None = None

    @model_validator(mode="after")
    def _no_idle_settings(self) -> Self:
        """A setting that would do nothing is refused, like an unknown one."""
        for key in LOOP_ONLY if self.probe else _PROBE_ONLY:
            table, _, name = key.rpartition(".")
            owner = getattr(self, table) if table else self
            if getattr(owner, name) != type(owner).model_fields[name].default:
                raise ValueError(f"{key} has no effect in a recipe with{'' if self.probe else 'out'} a [probe] table")
        return self


S = TypeVar("S", bound=Settings)


def validate(kind: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    try:
        return kind.model_validate(values)
    except PydanticError as error:
        problems = [
            f"{prefix}{'.'.join(map(str, problem['loc']))}: ".removeprefix(": ")
            + ("unknown key" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        ]
        raise UsageError(f"The recipe is not valid. {'; '.join(problems)}") from None


def load_recipe(recipe: str, shipped: Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a recipe by name from the folder `shipped`, or from a file. Overrides have keys like `noise.epsilon`."""
    values = _read(recipe, shipped, Path(), ())
    for dotted, value in (overrides or {}).items():
        for key in reversed(dotted.split(".")):
            value = {key: value}
        values = _merge(values, value)
    return validate(Recipe, values)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `key=value` into a mapping. A value is TOML, or else plain text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, as in noise.epsilon=20, not {assignment!r}.")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return overrides


def _read(recipe: str, shipped: Path, beside: Path, seen: tuple[Path, ...]) -> dict[str, Any]:
    known = {path.stem: path for path in sorted(shipped.glob("*.toml"))}
    path = known.get(recipe, beside / recipe).resolve()
    if not path.is_file():
        raise UsageError(f"There is no recipe {recipe!r}. Name a TOML file, or one of: {', '.join(known)}.")
    if path in seen:
        raise UsageError(f"The recipe {recipe} extends itself.")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"The recipe {recipe} must be TOML, saved as UTF-8: {error}") from None
    base = _read(str(values.pop("extends")), shipped, path.parent, (*seen, path)) if "extends" in values else {}
    return _merge(base, {"name": recipe if recipe in known else path.name} | values)


def _merge(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged
