"""The registry of trainable methods: the entry-point group `find_hf.methods`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import UsageError
from .recipes.base import Recipe, Settings, validate
from .recipes.reading import load_recipe, stored_recipe

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from .model.image_processing_find import FindImageProcessor

GROUP = "find_hf.methods"


@dataclass(frozen=True)
class Release:
    """A checkpoint that a method's authors published, at `path` in a commit of their repository.

    It is known by `digest`, since names prove nothing: its SHA-256 if it is on the Hub, and its git hash on GitHub.
    `generator` and `data` say what it was trained on. `lacks_backbone` means that converting it fetches one.
    """

    name: str
    repo: str
    commit: str
    path: str
    digest: str
    generator: str
    data: str
    lacks_backbone: bool = False

    @property
    def is_on_hub(self) -> bool:
        return len(self.digest) == 64

    def is_at(self, path: Path) -> bool:
        header = f"blob {path.stat().st_size}\0".encode()
        start = hashlib.sha256() if self.is_on_hub else hashlib.sha1(header, usedforsecurity=False)
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: start).hexdigest() == self.digest


@dataclass(frozen=True)
class Method:
    """What the trainer needs to know of a detector.

    Attributes:
        options: The keys of a recipe's `[model]` table.
        build: Makes an untrained model and its processor from those options.
        recipes: The folder of the method's recipes.
        default_recipe: The one to use when none is named.
        user_recipe: The one that `find-hf train` uses instead, where the published one is not safe to rely on.
        freeze: Applies the options that say which weights are trained to a finished model, for `train --from`.
        as_built: Given the `[model]` table, the model and its processor: the true values of keys that were overruled.
        convert: Makes a model and its processor from its authors' weights, a `find_hf.storage.released.Released`.
        releases: The checkpoints that `released:NAME` fetches and converts.
    """

    options: type[Settings]
    build: Callable[[Any], tuple["PreTrainedModel", "FindImageProcessor"]]
    recipes: Path
    default_recipe: str
    user_recipe: str | None = None
    freeze: Callable[[Any, Any], None] | None = None
    convert: Callable[[Any], tuple["PreTrainedModel", "FindImageProcessor"]] | None = None
    as_built: Callable[[Mapping[str, Any], Any, Any], dict[str, Any]] | None = None
    releases: Sequence[Release] = ()

    def recipe(self, name: str | None = None, overrides: Mapping[str, Any] | None = None) -> Recipe:
        """A recipe with its `[model]` table checked and completed."""
        return self._completed(load_recipe(name or self.default_recipe, self.recipes, overrides))

    def recorded_recipe(self, record: Mapping[str, Any]) -> Recipe:
        """The recipe that was asked for, from a checkpoint's settings or a training record of any release."""
        values = record.get("recipe", {})
        return self._completed(stored_recipe(values | {"model": values.get("model", {}) | record.get("not_built", {})}))

    def _completed(self, recipe: Recipe) -> Recipe:
        options = validate(self.options, recipe.model, prefix="model.")
        return recipe.model_copy(update={"model": options.model_dump(mode="json")})


def method_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def get_method(name: str) -> Method:
    """Importing a method also registers its model with the Auto classes."""
    if name not in method_names():
        raise UsageError(f"There is no method {name!r}. Installed: {', '.join(method_names())}.")
    method: Method = entry_points(group=GROUP)[name].load()
    return method


def share_overrides(names: Sequence[str], overrides: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each method's overrides. A `[model]` key goes to the methods that have it, or to all if none has."""
    fields = {name: {f"model.{field}" for field in get_method(name).options.model_fields} for name in names}

    def applies(key: str, name: str) -> bool:
        owners = [other for other in names if ".".join(key.split(".")[:2]) in fields[other]]
        return name in owners or not owners

    return {name: {key: value for key, value in overrides.items() if applies(key, name)} for name in names}
