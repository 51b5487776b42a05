"""The methods that a run trains: a recipe with changes, on one subset or on several together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from find_hf.data import Catalog
from find_hf.errors import UsageError
from find_hf.methods import get_method
from find_hf.training import CHECKPOINT_FILE, Job, read_progress

from .header import slug
from .tracks import Track


@dataclass(frozen=True)
class Variant:
    """A method with a recipe and changes to it."""

    method: str
    recipe: str | None
    overrides: Mapping[str, Any]


@dataclass(frozen=True)
class Training:
    """One model to train. `subset` is what tables call its `generators`, of which none means all."""

    variant: Variant
    subset: str
    generators: Sequence[str]
    track: Track
    seed: int
    max_samples: int | None

    def job(self, data: Catalog) -> Job:
        method, track = self.variant.method, self.track
        recipe = get_method(method).recipe(self.variant.recipe, self.variant.overrides)
        crop = track.crop_for(data.load("train", self.generators).sample(128)) if track.crops else None
        preprocess = partial(track.apply, crop=crop)
        return Job(method, recipe, data, self.generators, self.max_samples, self.seed, track.name, preprocess)

    def describe(self, job: Job) -> str:
        """The recipe's name and all that differs from it, as in `quick, noise.epsilon=20`."""
        unchanged = replace(job, recipe=get_method(job.method).recipe(self.variant.recipe))
        plain = dict(flat_items(unchanged.recipe_settings()))
        changes = {key: value for key, value in flat_items(job.recipe_settings()) if plain.get(key) != value}
        changes.pop("model.reconstruction_model", None)  # Every result names that anyway.
        if job.max_samples:
            changes["max_samples"] = job.max_samples
        return ", ".join(
            [job.recipe.name, *(f"{key.removeprefix('model.')}={short_value(v)}" for key, v in changes.items())]
        )

    def title(self, job: Job) -> str:
        return f"{job.method} (recipe {self.describe(job)}) on {self.subset}, seed {self.seed}"

    def folder(self, job: Job, models: Path) -> Path:
        """Where the job's finished model is, from whichever release and under whichever name, or where it will be."""
        prefix = f"{slug(job.method)}_"
        finished = (folder for folder in sorted(models.glob(f"{prefix}*")) if job.is_answered_by(folder))
        begun = (path.parent for path in sorted(models.glob(f"{prefix}*/{CHECKPOINT_FILE}")) if _resumes(job, path))
        return next(finished, None) or next(begun, models / f"{prefix}{slug(self.subset)}_{job.key()}")


def _resumes(job: Job, checkpoint: Path) -> bool:
    try:
        return job.trainer_of(read_progress(checkpoint).settings) is not None
    except (UsageError, FileNotFoundError):  # Another job's, damaged or just finished.
        return False


def flat_items(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flat_items(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def short_value(value: Any, separator: str = "+") -> str:
    if isinstance(value, list):
        return separator.join(map(short_value, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value)
