"""A training job: all that decides the trained weights, and its record."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from PIL import Image

from ..backbones import explaining_failures
from ..data import Catalog
from ..errors import UsageError
from ..methods import get_method
from ..recipes.base import Recipe
from ..recipes.finetune import FineTuneRecipe
from ..recipes.probe import ProbeRecipe
from ..seeding import seeded
from ..storage.locating import read_config, resolve_model
from ..storage.saving import is_finished_model
from .finetune import FineTuneTrainer
from .probe import ProbeTrainer
from .start import Start
from .trainer import Images, Preprocess, Trainer, as_stored

TRAINERS: dict[type[Recipe], type[Trainer[Any]]] = {FineTuneRecipe: FineTuneTrainer, ProbeRecipe: ProbeTrainer}

# Two ways to tell a job's images. The first also covers their order, on which a checkpoint depends.
_BY_NAME = ("generators", "data_revision", "selection_revision")
_BY_CONTENT = ("data_content_id", "selection_content_id")


@dataclass(frozen=True)
class Job:
    """`preprocess` changes each file before it is cropped, and `track` names it. `start` is a model to go on from."""

    method: str
    recipe: Recipe
    data: Catalog
    generators: Sequence[str] = ()
    max_samples: int | None = None
    seed: int = 0
    track: str = "raw"
    preprocess: Preprocess = as_stored
    start: Start | None = None
    earlier_trainer: Trainer[Any] | None = None

    @property
    def trainer(self) -> Trainer[Any]:
        return self.earlier_trainer or TRAINERS[type(self.recipe)](self.recipe)

    def under(self, trainer: Trainer[Any]) -> "Job":
        return self if trainer == self.trainer else replace(self, recipe=trainer.recipe, earlier_trainer=trainer)

    def trainer_of(self, stored: Mapping[str, Any], ignored: Sequence[str] = _BY_CONTENT) -> Trainer[Any] | None:
        """Today's or an earlier release's, whichever gives this job the stored settings."""
        trainers = chain([self.trainer], self.trainer.earlier())
        return next((trainer for trainer in trainers if not self.under(trainer).differences(stored, ignored)), None)

    @cached_property
    def images(self) -> Images:
        return self.trainer.choose_images(self.data, self.generators, self.max_samples, self.seed, self.start)

    def build(self, accelerator: Accelerator) -> tuple[Any, Any]:
        """The model that training begins with, and its processor."""
        method = get_method(self.method)
        torch.manual_seed(self.seed)
        with accelerator.local_main_process_first():
            if self.start:
                return self.start.load(self.recipe)
            with explaining_failures(arguments := self.recipe.model.get("backbone_args")):
                model, processor = method.build(method.options(**self.recipe.model))
                if arguments:  # Some build a network that fails only on its first image.
                    with seeded(0), torch.no_grad():
                        model.eval()(**processor(Image.new("RGB", (64, 64)), return_tensors="pt"))
            return model, processor

    def recipe_settings(self) -> dict[str, Any]:
        return dict(without_folders(self.recipe.model_dump(mode="json")))

    def recipe_as_built(self, model: Any, processor: Any) -> dict[str, Any]:
        """The training record's `recipe`. `not_built` has what it asked for and the model did not get."""
        recipe, method = self.recipe_settings(), get_method(self.method)
        asked = recipe["model"]
        built = method.as_built(asked, model, processor) if method.as_built else {}
        not_built = {key: asked[key] for key in built if built[key] != asked[key]}
        return {"recipe": recipe | {"model": asked | built}} | ({"not_built": not_built} if not_built else {})

    def settings(self) -> dict[str, Any]:
        """The job as plain data, with no local path in it."""
        training, validation, selected_on = self.images
        return {
            "method": self.method,
            "recipe": self.recipe_settings(),
            "seed": self.seed,
            "track": self.track,
            "started_from": self.start.record() if self.start else None,
            "data": self.data.name,
            "generators": sorted(set(training.generators) - {""}),
            "images": training.counts(),
            "data_revision": training.revision,
            "data_content_id": training.content_id,
            "selected_on": selected_on,
            "selection_images": validation.counts(),
            "selection_revision": validation.revision,
            "selection_content_id": validation.content_id,
        }

    def key(self) -> str:
        """A short name for the model that it trains. Renamed files and recipe keys at their defaults do not count."""
        options = get_method(self.method).options(**self.recipe.model)
        recipe = self.recipe.model_dump(mode="json", exclude_defaults=True)
        recipe["model"] = options.model_dump(mode="json", exclude_defaults=True)
        settings = _without(self.settings(), _BY_NAME) | {"recipe": without_folders(recipe)}
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]

    def differences(self, stored: Mapping[str, Any], ignored: Sequence[str] = _BY_CONTENT) -> list[str]:
        """The keys in which the settings in a checkpoint or a training record, of any release, are not this job's."""
        if stored.get("method") != self.method:
            return ["method"]
        try:
            recipe = get_method(self.method).recorded_recipe(stored)
        except UsageError:
            return ["recipe"]
        if type(recipe) is not type(self.recipe):
            return ["recipe"]
        own, stored = _without(self.settings(), ignored), {**stored, "recipe": recipe.model_dump(mode="json")}
        return list(_differences(own, {key: stored.get(key) for key in own}))

    def is_answered_by(self, folder: Path) -> bool:
        """Whether the folder holds this job's finished model, from whichever release, device and precision."""
        stored = (read_config(folder).get("provenance") or {}) if is_finished_model(folder) else {}
        trainer = self.trainer_of(stored, _BY_NAME if stored.keys() >= {*_BY_CONTENT} else _BY_CONTENT)
        if not trainer or trainer.recipe != self.recipe:
            return False
        return resolve_model(folder).records["provenance"] is not None  # The weights may have been changed since.


def _without(settings: Mapping[str, Any], ignored: Sequence[str]) -> dict[str, Any]:
    """The name of the data set never counts."""
    return {key: value for key, value in settings.items() if key not in ("data", *ignored)}


def _differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[str]:
    for key in {**ours, **theirs}:
        if isinstance(ours.get(key), dict) and isinstance(theirs.get(key), dict):
            yield from (f"{key}.{inner}" for inner in _differences(ours[key], theirs[key]))
        elif ours.get(key) != theirs.get(key):
            yield key


def without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_folders(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [without_folders(inner) for inner in value]
    if isinstance(value, str) and (value.startswith("local-dir:") or os.path.isabs(value)):
        return f"local:{Path(value.removeprefix('local-dir:')).name}"
    return value
