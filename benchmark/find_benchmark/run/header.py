"""What a result says about itself: which detector scored which images, and how."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 2
SCORES_FOLDER = "scores"
# The `train_subset` of a method that trained once, on all subsets together.
POOLED = "all"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "x"


def is_official(subset: str, real: int, generated: int) -> bool:
    """Whether a subset has as many test images as GenImage's own."""
    if not real == generated == (8000 if subset == "sd15" else 6000):
        return False
    from find_hf.data.names import GENIMAGE  # Slow to import.

    return subset in GENIMAGE


def _stored_as(key: str, **options: Any) -> Any:
    return Field(validation_alias=key, serialization_alias=key, **options)


class DetectorInfo(BaseModel):
    """A detector with fixed weights.

    A `method` trained on `train_subset` of the data that it is tested on: the run trained it, or the user says so.
    A `model` came finished. `weights_sha256` covers a function's code too, and for imported scores it is their hash.
    `train_data` and `train_generators` name what it trained on, and are empty where that is unknown.
    """

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    name: str = _stored_as("detector")
    kind: Literal["method", "model", "control"]
    source: Literal["weights", "function", "detectzoo", "imported"] = "weights"
    weights_sha256: str
    recipe: str = ""
    train_subset: str = ""
    train_data: str = ""
    train_generators: tuple[str, ...] = ()
    train_track: str = ""
    seed: int | None = None
    generated_label: str | None = None
    reconstruction_model: str = ""
    training_record: dict[str, Any] | None = _stored_as("provenance", default=None)

    @property
    def title(self) -> str:
        trained_on = f"trained on {self.train_track}" if self.train_track not in ("", "raw") else ""
        own = [self.recipe, trained_on] if self.kind == "method" else []
        imported = "imported" if self.source == "imported" else ""
        details = ", ".join(filter(None, [*own, self.reconstruction_model.partition("@")[0], imported]))
        return f"{self.name} ({details})" if details else self.name

    @property
    def came_finished(self) -> bool:
        """False if a run trained it, and so named it after its method."""
        return self.kind != "method" or self.name != (self.training_record or {}).get("method")

    @property
    def scorer(self) -> str:
        """Equal for detectors that give the same scores, whatever they are called."""
        return digest([self.weights_sha256, self.generated_label, self.reconstruction_model.partition("@")[2]])


class Header(BaseModel):
    """`data` and `test_subset` are only names. Three hashes of content say which images they stand for.

    `data_id` is that of the whole test set, `subset_id` that of the whole subset, and `data_revision` that of the
    images in this result. `listing` also covers their names and order, and is what version 1 knew them by.
    `official` says that they are as many as GenImage's own. `test_part` is the size of the part of the whole test
    set that they belong to. `left_out` counts the subset's copies of training images, or of the other class's.
    """

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    format_version: int = FORMAT_VERSION
    detector: DetectorInfo = _stored_as("entrant")
    data: str
    data_id: str = ""
    test_subset: str
    subset_id: str = ""
    data_revision: str
    listing: str = ""
    official: bool = False
    max_test_samples: int | None = None
    test_part: int | None = None
    track: str
    crop: int | None = None
    images: int
    left_out: int = 0
    precision: str
    hardware: str
    versions: dict[str, str] = {}
    created: str = ""

    @property
    def key(self) -> str:
        """Equal keys mean the same cell of the same row, wherever it was measured and whatever its data is called."""
        detector = self.detector
        trained_on = detector.train_subset if detector.kind == "method" else ""
        # A board has one control, whichever training files were at hand to fit it.
        scorer = "" if detector.kind == "control" else detector.scorer
        who = [detector.name, detector.kind, scorer, trained_on, detector.seed]
        images = [self.data_id, self.subset_id, self.data_revision, self.max_test_samples, self.test_part]
        return digest([*who, *images, self.track, self.precision])

    def file_name(self, suffix: str) -> Path:
        trained_on = [self.detector.train_subset] if self.detector.kind == "method" else []
        parts = [*map(slug, [*trained_on, self.test_subset, self.track]), suffix]
        return Path(SCORES_FOLDER, slug(self.detector.name), "_".join(parts) + ".jsonl")


def from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 told data sets apart by name, and called no test official unless the training was too."""
    detector = fields["entrant"]
    record = detector.get("provenance") or {}
    known = {
        "source": "detectzoo" if detector["detector"].startswith("detectzoo:") else "weights",
        "train_data": record.get("data", ""),
        "train_generators": record.get("generators", ()),
    }
    return fields | {
        "entrant": detector | known,
        "data_id": digest(fields["data"]),
        "subset_id": fields["data_revision"],
        "listing": fields["data_revision"],
        "official": is_official(fields["test_subset"], fields["images"] / 2, fields["images"] / 2),
    }
