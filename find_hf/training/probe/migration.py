"""Resuming a checkpoint of an earlier release. The run keeps its recipe and the features that it has."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from ...errors import UsageError
from ...methods import get_method
from ...recipes.probe import ProbeRecipe
from .features import Found

FEATURES_FOLDER = "checkpoint-features"


def recipe_as_begun(recipe: ProbeRecipe, stored: Mapping[str, Any]) -> ProbeRecipe:
    """Where `recipe` has the value of today's `robust`, the checkpoint's takes its place. The user's changes stay."""
    if "recompress" in stored["probe"]:  # Every checkpoint since release 0.4 has this key.
        return recipe
    method = get_method("find")
    recipes = (recipe, method.recipe("robust"), method.recorded_recipe({"recipe": stored}))
    return ProbeRecipe.model_validate(_undone(*(one.model_dump(mode="json") for one in recipes)))


def _undone(own: Any, shipped: Any, stored: Any) -> Any:
    if own == shipped:
        return stored
    if (
        all(isinstance(table, dict) for table in (own, shipped, stored))
        and own.keys() == shipped.keys() == stored.keys()
    ):
        return {key: _undone(own[key], shipped[key], stored[key]) for key in own}
    return own


def stored_features(output: Path) -> tuple[dict[int, Found], dict[str, str]]:
    """What release 0.1 or 0.2 kept in the run's folder: each image's examples, and the files that were skipped."""
    found: dict[int, Found] = {}
    damaged: dict[str, str] = {}
    for path in sorted((output / FEATURES_FOLDER).glob("*.safetensors")):
        try:
            with safe_open(path, "np") as file:
                (images, roles), values = file.get_tensor("keys").T, file.get_tensor("values")
                damaged |= json.loads(file.metadata()["damaged"])
        except SafetensorError as error:
            raise UsageError(f"{path} is damaged. Delete it, and its images are read again.") from error
        found |= {int(image): (roles[images == image], values[images == image]) for image in np.unique(images)}
    return found, damaged
