"""The detectors of a run: finished models, functions, DetectZoo's, and the models that it has trained."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from find_hf.data import Catalog, generator_name, printable
from find_hf.errors import UsageError
from find_hf.scoring import Detector
from find_hf.storage import RELEASED, StoredModel, find_release, resolve_model
from find_hf.training import Hardware, without_folders

from .functions import is_function, loaded_function, split_function
from .header import POOLED, DetectorInfo
from .runnable import RunnableDetector, Scorer

logger = logging.getLogger(__name__)

ZOO_PREFIX = "detectzoo:"


@dataclass(frozen=True)
class DetectorOptions:
    """A finished detector as the user gave it: `model` is the value of --model."""

    model: str
    name: str | None = None
    trained_on: str | None = None
    generated_label: str | None = None
    version: str = ""

    def check(self) -> None:
        """A mistyped path should stop the run now, not after the detectors before it."""
        if self.model.startswith(ZOO_PREFIX):
            _zoo_options(self.model)
        elif is_function(self.model):
            split_function(self.model)
        elif self.model.startswith(RELEASED):
            find_release(self.model.removeprefix(RELEASED))
        elif Path(self.model).expanduser().exists():
            resolve_model(self.model)


def is_code(model: str) -> bool:
    return model.startswith(ZOO_PREFIX) or is_function(model)


@contextmanager
def open_detector(
    options: DetectorOptions, data: Catalog, hardware: Hardware, batch_size: int | None, run_started: str
) -> Iterator[RunnableDetector]:
    model = options.model
    lifetime = {"version": printable(options.version)} if options.version else {"run_started": run_started}
    with ExitStack() as stack:
        if model.startswith(ZOO_PREFIX):
            runnable = _from_zoo(model, hardware.device, lifetime)
        elif is_function(model):
            file, function = split_function(model)
            load = cache(lambda: stack.enter_context(loaded_function(model, batch_size)))
            code = [str(file.resolve()), function, file.read_bytes().hex() if options.version else ""]
            runnable = _from_code(printable(file.stem), "function", code, load, lifetime)
        else:
            runnable = from_stored(resolve_model(model), hardware, batch_size, generated_label=options.generated_label)
        yield declared(runnable, options.name, options.trained_on, data)


def from_stored(model: StoredModel, hardware: Hardware, batch_size: int | None, **fields: Any) -> RunnableDetector:
    """What the model's own record says of it, but for `fields`."""
    record = model.records["provenance"] if isinstance(model.records["provenance"], dict) else {}
    is_ours = "data_revision" in record  # A converted model's record has no recipe.
    recorded = {
        "name": printable(model.name),
        "kind": "model",
        "weights_sha256": model.sha256,
        "recipe": record["recipe"]["name"] if is_ours else "",
        "train_subset": "+".join(record.get("generators", [])),
        "train_data": record.get("data") or record.get("converted_from", {}).get("data") or "",
        "train_generators": record.get("generators", []),
        "train_track": record.get("track", ""),
        "seed": record.get("seed"),
        "training_record": record if is_ours else None,
    }
    if name := model.config.get("reconstruction_model"):
        recorded["reconstruction_model"] = f"{without_folders(name)}@{model.config.get('reconstruction_revision')}"
    detector = DetectorInfo(**recorded | fields)
    load = cache(partial(_load, model, hardware, batch_size, detector.generated_label))
    # What `auto` stands for depends on the model and on its runtime.
    precision = load().runtime.precision if hardware.precision == "auto" else hardware.precision
    return RunnableDetector(detector, precision, lambda _: load())


def declared(runnable: RunnableDetector, name: str | None, trained_on: str | None, data: Catalog) -> RunnableDetector:
    """With the user's name for it. One that trained on a subset of this data stands beside the methods that did."""
    changes: dict[str, Any] = {"name": printable(name)} if name else {}
    if trained_on:
        subset = generator_name(trained_on)
        if subset == POOLED or subset in data.subsets("test") or subset in data.subsets("train"):
            generators = () if subset == POOLED else (subset,)
            changes |= {"kind": "method", "train_subset": subset, "train_data": data.name}
        else:
            logger.warning(
                "%s has no subset %r, so this detector is listed with the finished models.", data.name, subset
            )
            generators = ()
            changes |= {"train_subset": "", "train_data": printable(trained_on)}
        changes["train_generators"] = generators
    return replace(runnable, info=runnable.info.model_copy(update=changes))


def _load(model: StoredModel, hardware: Hardware, batch_size: int | None, label: str | None) -> Detector:
    options: dict[str, Any] = {"device": hardware.device, "precision": hardware.precision, "batch_size": batch_size}
    detector = Detector.load(model, generated_label=label, first_only=True, **options)
    # Models that differ only in their last layers then compute the rest once between them.
    if keep := getattr(getattr(detector.runtime, "model", None), "keep_test_maps", None):
        keep()
    return detector


def _from_code(
    name: str, source: Any, code: object, load: Callable[[], Scorer], lifetime: dict[str, Any]
) -> RunnableDetector:
    sha256 = hashlib.sha256(json.dumps(code).encode()).hexdigest()
    info = DetectorInfo(name=name, kind="model", source=source, weights_sha256=sha256, **lifetime)
    return RunnableDetector(info, "own", lambda _: load())


def _from_zoo(model: str, device: str, lifetime: dict[str, Any]) -> RunnableDetector:
    from ..detectzoo.scoring import ZooScorer  # It needs an extra.

    name, options = _zoo_options(model)
    shown = (f"{key}={Path(value).name if isinstance(value, str) else value}" for key, value in options.items())
    load = cache(partial(ZooScorer, name, device, options))
    return _from_code(",".join([ZOO_PREFIX + name, *shown]), "detectzoo", [name, options], load, lifetime)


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
