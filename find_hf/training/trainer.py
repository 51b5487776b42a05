"""The interface between a job and its trainer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from accelerate import Accelerator

from ..data import Catalog, ImageSet
from ..data.imageset import Row
from ..errors import UsageError
from ..images import ImageSource
from ..recipes.base import Recipe
from .checkpoint import Progress
from .hardware import Hardware
from .start import Start

R = TypeVar("R", bound=Recipe)
Preprocess = Callable[[Row], ImageSource]


def as_stored(row: Row) -> ImageSource:
    source: ImageSource = row["image"]
    return source


class Images(NamedTuple):
    """What a model learns from, and what its epoch or operating point is chosen on. `selected_on` names the latter."""

    training: ImageSet
    validation: ImageSet
    selected_on: str


@dataclass(frozen=True)
class Run:
    """What a trainer works with. `model` and `processor` are new, or those of `start`. `output` is locked."""

    accelerator: Accelerator
    hardware: Hardware
    model: Any
    processor: Any
    start: Start | None
    images: Images
    preprocess: Preprocess
    seed: int
    output: Path
    progress: Progress


@dataclass(frozen=True)
class Trainer(ABC, Generic[R]):
    """One way of training, for one type of recipe.

    Attributes:
        hardware_options: The fields of `Hardware` that it honours. Setting another is an error.
        scratch: The folders in the output that belong to its checkpoint, and are deleted with it.
    """

    recipe: R
    hardware_options: ClassVar[tuple[str, ...]] = ("device", "precision", "trackers")
    scratch: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def choose_images(
        self, data: Catalog, generators: Sequence[str], max_samples: int | None, seed: int, start: Start | None
    ) -> Images:
        """Raises `UsageError` if they are too few."""

    @abstractmethod
    def fit(self, run: Run) -> dict[str, Any]:
        """Train `run.model` in place, from `run.progress` on. Returns what to add to the training record.

        It leaves its metrics in the progress's `history` and `best`, and the files that it skipped in `damaged`.
        """

    @abstractmethod
    def earlier(self) -> Iterator[Self]:
        """What the same command meant in earlier releases. A run goes on as it began."""

    def check(self, hardware: Hardware) -> None:
        for field in fields(hardware):
            if field.name not in self.hardware_options and getattr(hardware, field.name) != field.default:
                raise UsageError(f"--{field.name.replace('_', '-')} does not apply to the recipe {self.recipe.name}.")


def require_both_classes(images: ImageSet, least: int, purpose: str) -> None:
    if min(images.counts().values()) < least:
        found = " and ".join(f"{count} {name}" for name, count in images.counts().items())
        raise UsageError(f"{purpose} needs at least {least} of each class, and has {found} images.")
