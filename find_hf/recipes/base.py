"""What the recipes of all trainers share. An unknown key is an error."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt, ValidationError

from ..errors import UsageError


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("the lower end comes first")
    return span


Share = Annotated[float, Field(ge=0, le=1)]
Quality = Annotated[int, Field(ge=1, le=100)]
Ascending = AfterValidator(_ascending)


class Settings(BaseModel):
    """A table of a recipe. `advice` follows the message about an unknown key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    advice: ClassVar[str] = ""


class PhotometricSettings(Settings):
    """The steps of `[augment]` that change values and leave the geometry alone: each one's probability and strength."""

    blur: Share = 0.0
    blur_sigma: Annotated[tuple[NonNegativeFloat, NonNegativeFloat], Ascending] = (0.0, 3.0)
    greyscale: Share = 0.0
    grain: Share = 0.0
    grain_sigma: Annotated[tuple[NonNegativeFloat, NonNegativeFloat], Ascending] = (1.0, 20.0)
    jpeg: Share = 0.0
    jpeg_quality: Annotated[tuple[Quality, Quality], Ascending] = (60, 100)
    webp: Share = 0.0
    webp_quality: Annotated[tuple[Quality, Quality], Ascending] = (60, 100)


class NoiseSettings(Settings):
    epsilon: NonNegativeFloat = 50.0
    kinds: tuple[Literal["real", "fake", "pure"], ...] = ()


class Recipe(Settings):
    """Each trainer has a subclass. A new key's default must do what was done before it existed.

    Stored recipes lack that key, and are compared with today's to tell whether a model needs training again.
    """

    name: str
    batch_size: PositiveInt
    model: dict[str, Any] = {}
    noise: NoiseSettings = NoiseSettings()

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """From a checkpoint or a training record. Up to 0.2.0 those also listed the other trainer's unused keys."""
        return validate(cls, _own_keys(cls, values))


S = TypeVar("S", bound=Settings)


def validate(kind: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = [
            f"{prefix}{'.'.join(map(str, problem['loc']))}: ".removeprefix(": ")
            + ("unknown key" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        ]
        advice = kind.advice * any(problem["type"] == "extra_forbidden" for problem in error.errors())
        raise UsageError(f"The recipe is not valid. {'; '.join(problems)}. {advice}".strip()) from None


def _own_keys(kind: Any, values: Any) -> Any:
    if not (hasattr(kind, "model_fields") and isinstance(values, Mapping)):
        return values
    return {key: _own_keys(field.annotation, values[key]) for key, field in kind.model_fields.items() if key in values}
