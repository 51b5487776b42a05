"""The paper's figures, and the test of whether a measurement may be compared with them."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from find_hf.recipes import short_name

from ..run.header import DetectorInfo

PUBLISHED = tomllib.loads((files(__package__) / "published.toml").read_text(encoding="utf-8"))
GENIMAGE: list[str] = PUBLISHED["subsets"]
# The smallest class of an official training split has 153,274 files; damaged and held-out ones may be missing.
_FEWEST_TRAINING_IMAGES = 145_000
# The changes to a recipe that the paper's own rows make, and the choice of epoch, which it leaves open.
_PAPERS_CHANGES = ("backbone", "noise.kinds", "selection.on")


def trained_as_published(detector: DetectorInfo) -> bool:
    """Whether a model trained with the paper's recipe, on the raw files of a whole subset."""
    record = detector.training_record or {}
    _, *changes = detector.recipe.split(", ")
    reconstruction = detector.reconstruction_model
    return (
        record.get("recipe", {}).get("name") == "paper"
        and all(change.partition("=")[0] in _PAPERS_CHANGES for change in changes)
        and (not reconstruction or PUBLISHED["reconstruction_model"] in reconstruction)
        and detector.train_track == "raw"
        and all(count >= _FEWEST_TRAINING_IMAGES for count in record.get("images", {}).values())
    )


def published_row(record: Mapping[str, Any]) -> dict[str, Any] | None:
    """The row of Table 1 or 3 with the same method, backbone and noise."""
    recipe = record["recipe"]
    backbone, noise = recipe["model"].get("backbone"), recipe["noise"]
    ours = {"method": record["method"], "backbone": backbone and short_name(backbone), "kinds": sorted(noise["kinds"])}
    if noise["kinds"] and noise["epsilon"] != 50:
        return None
    rows = [*PUBLISHED["table1"], *PUBLISHED["table3"]]
    return next((row for row in rows if all(row.get(key, value) == value for key, value in ours.items())), None)
