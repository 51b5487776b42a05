"""Resuming a checkpoint of an earlier release. The run keeps its recipe and the features that it has."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from ...errors import UsageError
from ...methods import get_method
from ...recipes.probe import ProbeRecipe
from .features import Found

FEATURES_FOLDER = "checkpoint-features"
# What `robust` was in each release that differs from the next. A change to `robust` adds a line at the top.
_EARLIER_ROBUST: dict[str, dict[str, Any]] = {
    "0.6": {"probe.distorted": 0, "probe.real_below": 0.5},
    "0.3": {"draws": 3, "probe.recompress": False, "probe.twin_share": 0.26, "probe.twin_weight": 0.5}
    | {"probe.penalty": 0.3, "probe.exit_changes": 0.008},
    "0.2": {"batch_size": 32, "model.cascade": False, "model.crop_size": 160, "model.crops": 2, "augment.grain": 0.2}
    | {"augment.webp": 0, "augment.webp_quality": [60, 100], "probe.twin_repeats": 4, "probe.margin": 32}
    | {"probe.twin_weight": 1, "probe.penalty": 0.05, "probe.units": 0},
    "0.1": {"augment.grain_sigma": [1, 25], "augment.jpeg_quality": [60, 100], "augment.downscale": 0.4}
    | {"augment.rescale": 0.2, "probe.twin_repeats": 1, "probe.margin": 0, "probe.twin_share": 0.4}
    | {"probe.view_weight": 0},
}


def earlier_recipes(recipe: ProbeRecipe) -> Iterator[ProbeRecipe]:
    """Where `recipe` has the value of today's `robust`, each release's takes its place. The user's changes stay."""
    method, changes = get_method("find"), dict[str, Any]()
    for release in _EARLIER_ROBUST.values():
        changes |= release
        recipes = (recipe, method.recipe("robust"), method.recipe("robust", changes))
        yield ProbeRecipe.model_validate(_undone(*(one.model_dump(mode="json") for one in recipes)))


def _undone(own: Any, shipped: Any, earlier: Any) -> Any:
    if isinstance(own, dict) and isinstance(shipped, dict) and own.keys() == shipped.keys():
        return {key: _undone(own[key], shipped[key], earlier[key]) for key in own}
    return earlier if own == shipped else own


def stored_features(output: Path) -> tuple[dict[int, Found], dict[str, str]]:
    """What release 0.1 or 0.2 kept in the run's folder: each image's examples, and the files that were skipped."""
    found: dict[int, Found] = {}
    damaged: dict[str, str] = {}
    for path in sorted((output / FEATURES_FOLDER).glob("*.safetensors")):
        try:
            with safe_open(path, "np") as file:
                (images, forms), values = file.get_tensor("keys").T, file.get_tensor("values")
                damaged |= json.loads(file.metadata()["damaged"])
        except SafetensorError as error:
            raise UsageError(f"{path} is damaged. Delete it, and its images are read again.") from error
        found |= {int(image): (forms[images == image], values[images == image]) for image in np.unique(images)}
    return found, damaged
