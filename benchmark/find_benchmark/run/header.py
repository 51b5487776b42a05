"""What a result says about itself: which detector scored which images, and how."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from find_hf.data import GENIMAGE

FORMAT_VERSION = 3
SCORES_FOLDER = "scores"
# The `train_subset` of a method that trained once, on all subsets together.
POOLED = "all"
OUTDATED = "earlier run"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "x"


def is_official(subset: str, real: int, generated: int) -> bool:
    """Whether a subset has as many test images as GenImage's own."""
    return subset in GENIMAGE and real == generated == (8000 if subset == "sd15" else 6000)


def _stored_as(key: str, **options: Any) -> Any:
    return Field(validation_alias=key, serialization_alias=key, **options)


class DetectorInfo(BaseModel):
    """A detector with fixed weights.

    A `method` trained on `train_subset` of the data that it is tested on: the run trained it, or the user says so.
    A `model` came finished. `train_data` and `train_generators` name what it trained on, where that is known.
    For imported scores, `weights_sha256` is their hash.

    No hash can cover all that a function or one of DetectZoo's detectors loads. Its `weights_sha256` says only which
    code was named, and its scores hold for the user's `version`, or else for the one run that began at `run_started`.
    `outdated` is set on reading, where a later run scored a detector of the same name.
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
    version: str = ""
    run_started: str = ""
    outdated: bool = Field(default=False, exclude=True)

    @property
    def title(self) -> str:
        trained_on = f"trained on {self.train_track}" if self.train_track not in ("", "raw") else ""
        own = [self.recipe, trained_on] if self.kind == "method" else []
        imported = "imported" if self.source == "imported" else ""
        age = OUTDATED if self.outdated else self.version and f"version {self.version}"
        details = ", ".join(filter(None, [*own, self.reconstruction_model.partition("@")[0], imported, age]))
        return f"{self.name} ({details})" if details else self.name

    @property
    def came_finished(self) -> bool:
        """False if a run trained it, and so named it after its method."""
        return self.kind != "method" or self.name != (self.training_record or {}).get("method")

    @property
    def scorer(self) -> str:
        """Equal for detectors that give the same scores, whatever they are called."""
        weights = self.weights_sha256 + self.version + self.run_started
        return digest([weights, self.generated_label, self.reconstruction_model.partition("@")[2]])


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
    def test(self) -> tuple[Any, ...]:
        """Which images were scored, and how."""
        images = self.data_id, self.subset_id, self.data_revision, self.max_test_samples, self.test_part
        return *images, self.track, self.precision

    @property
    def key(self) -> str:
        """Equal keys mean the same cell of the same row, wherever it was measured and whatever its data is called."""
        detector = self.detector
        trained_on = detector.train_subset if detector.kind == "method" else ""
        # A board has one control, whichever training files were at hand to fit it.
        scorer = "" if detector.kind == "control" else detector.scorer
        return digest([detector.name, detector.kind, scorer, trained_on, detector.seed, *self.test])

    def file_name(self, suffix: str) -> Path:
        trained_on = [self.detector.train_subset] if self.detector.kind == "method" else []
        parts = [*map(slug, [*trained_on, self.test_subset, self.track]), suffix]
        return Path(SCORES_FOLDER, slug(self.detector.name), "_".join(parts) + ".jsonl")
