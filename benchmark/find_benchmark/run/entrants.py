"""The detectors of a run: finished models, functions, DetectZoo's, and the models that it has trained."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from find_hf.data import Catalog
from find_hf.data.names import generator_name, printable
from find_hf.errors import UsageError
from find_hf.scoring.detector import Detector
from find_hf.storage.locating import StoredModel, resolve_model
from find_hf.training import Hardware
from find_hf.training.job import without_folders

from .contender import Contender
from .functions import is_function, loaded_function, split_function
from .header import POOLED, Entrant

logger = logging.getLogger(__name__)

ZOO_PREFIX = "detectzoo:"


@dataclass(frozen=True)
class Entry:
    """A finished detector as the user gave it: `model` is the value of --model."""

    model: str
    name: str | None = None
    trained_on: str | None = None
    generated_label: str | None = None

    def check(self) -> None:
        """A mistyped path should stop the run now, not after the detectors before it."""
        if self.model.startswith(ZOO_PREFIX):
            _zoo_options(self.model)
        elif is_function(self.model):
            split_function(self.model)
        elif Path(self.model).expanduser().exists():
            resolve_model(self.model)


@contextmanager
def entered(entry: Entry, data: Catalog, hardware: Hardware, batch_size: int | None) -> Iterator[Contender]:
    if entry.model.startswith(ZOO_PREFIX):
        yield declared(_from_zoo(entry.model, hardware.device), entry.name, entry.trained_on, data)
    elif is_function(entry.model):
        with loaded_function(entry.model, batch_size) as (scorer, fingerprint):
            name = printable(split_function(entry.model)[0].stem)
            entrant = Entrant(detector=name, kind="model", source="function", weights_sha256=fingerprint)
            yield declared(Contender(entrant, "own", lambda _: scorer), entry.name, entry.trained_on, data)
    else:
        contender = from_stored(resolve_model(entry.model), hardware, batch_size, generated_label=entry.generated_label)
        yield declared(contender, entry.name, entry.trained_on, data)


def from_stored(model: StoredModel, hardware: Hardware, batch_size: int | None, **fields: Any) -> Contender:
    """What the model's own record says of it, but for `fields`."""
    record = model.records["provenance"] if isinstance(model.records["provenance"], dict) else {}
    provenance = record if "data_revision" in record else None  # A converted model's record has no recipe.
    recorded = {
        "detector": printable(model.name),
        "kind": "model",
        "weights_sha256": model.sha256,
        "recipe": provenance["recipe"]["name"] if provenance else "",
        "train_subset": "+".join(record.get("generators", [])),
        "train_data": record.get("data") or record.get("converted_from", {}).get("data") or "",
        "train_generators": record.get("generators", []),
        "train_track": record.get("track", ""),
        "seed": record.get("seed"),
        "provenance": provenance,
    }
    if name := model.config.get("reconstruction_model"):
        recorded["reconstruction_model"] = f"{without_folders(name)}@{model.config.get('reconstruction_revision')}"
    entrant = Entrant(**recorded | fields)
    load = cache(partial(_load, model, hardware, batch_size, entrant.generated_label))
    # What `auto` stands for depends on the model and on its runtime.
    precision = load().runtime.precision if hardware.precision == "auto" else hardware.precision
    return Contender(entrant, precision, lambda _: load())


def declared(contender: Contender, name: str | None, trained_on: str | None, data: Catalog) -> Contender:
    """With the user's name for it. One that trained on a subset of this data stands beside the methods that did."""
    changes: dict[str, Any] = {"detector": printable(name)} if name else {}
    if trained_on:
        subset = generator_name(trained_on)
        if subset == POOLED or subset in data.subsets("test") or subset in data.subsets("train"):
            generators = () if subset == POOLED else (subset,)
            changes |= {"kind": "method", "train_subset": subset, "train_data": data.name}
        else:
            logger.warning("%s has no subset %r, so this detector stands with the finished models.", data.name, subset)
            generators = ()
            changes |= {"train_subset": "", "train_data": printable(trained_on)}
        changes["train_generators"] = generators
    return replace(contender, entrant=contender.entrant.model_copy(update=changes))


def _load(model: StoredModel, hardware: Hardware, batch_size: int | None, label: str | None) -> Detector:
    options: dict[str, Any] = {"device": hardware.device, "precision": hardware.precision, "batch_size": batch_size}
    detector = Detector.load(model, generated_label=label, **options)
    # The models of one method's matrix then reconstruct each test image once between them.
    if keep := getattr(getattr(detector.runtime, "model", None), "keep_test_maps", None):
        keep()
    return detector


def _from_zoo(model: str, device: str) -> Contender:
    from ..detectzoo.scoring import load_scorer  # It needs an extra.

    name, options = _zoo_options(model)
    scorer = load_scorer(name, device, options)
    shown = (f"{key}={Path(value).name if isinstance(value, str) else value}" for key, value in options.items())
    title = ",".join([ZOO_PREFIX + name, *shown])
    entrant = Entrant(detector=title, kind="model", source="detectzoo", weights_sha256=scorer.fingerprint)
    return Contender(entrant, "own", lambda _: scorer)


def _zoo_options(model: str) -> tuple[str, dict[str, Any]]:
    name, *pairs = (part.strip() for part in model.removeprefix(ZOO_PREFIX).split(","))
    options = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise UsageError(f"Write an option as KEY=VALUE, as in {ZOO_PREFIX}{name},threshold=0.4, not as {pair!r}.")
        try:
            options[key] = json.loads(value.lower())
        except ValueError:
            options[key] = os.path.expanduser(value)
    return name, dict(sorted(options.items()))
