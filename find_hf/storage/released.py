"""Weights as a method's authors released them. This is the only place where a pickle is read, and only as data."""

import argparse
import hashlib
import pickle
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from ..errors import UsageError
from ..methods import Release, get_method, method_names

Weights = dict[str, torch.Tensor]


class Released:
    """A checkpoint on its way to becoming a model. `trained_on` and `reconstruction_model` are what the user gave."""

    def __init__(self, path: Path, trained_on: str | None = None, reconstruction_model: Path | None = None) -> None:
        self.path, self.trained_on, self.reconstruction_model = path, trained_on, reconstruction_model
        self.weights = read_weights(path)
        with path.open("rb") as file:
            self.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        self.data: str | None = None

    def identify(self, releases: Sequence[Release]) -> str | None:
        """The generator that the weights were trained on, if they are one of these releases or the user has said."""
        if release := next((one for one in releases if one.is_at(self.path)), None):
            if self.trained_on not in (None, release.generator):
                known = release.generator or release.data
                raise self.refusal(f"its authors trained it on {known}, not on {self.trained_on}")
            self.trained_on, self.data = release.generator, release.data
        return self.trained_on

    def shape(self, name: str, dimensions: int) -> torch.Size:
        if name not in self.weights or self.weights[name].ndim != dimensions:
            raise self.refusal(f"it has no {dimensions}-dimensional {name}, so it is not of this method")
        return self.weights[name].shape

    def load_into(self, module: torch.nn.Module, weights: Weights) -> None:
        """Every weight must have a place of its shape, and every place a weight."""
        own = module.state_dict()
        # Counts of batches change no score, and older checkpoints lack them.
        weights = {name: value for name, value in own.items() if name.endswith("num_batches_tracked")} | weights
        faults = {
            "missing": [name for name in own if name not in weights],
            "unexpected": [name for name in weights if name not in own],
            "of another shape": [name for name in own if name in weights and weights[name].shape != own[name].shape],
            "not finite": [name for name, value in self.weights.items() if not value.isfinite().all()],
        }
        if found := [f"{len(names)} {fault}, such as {names[0]}" for fault, names in faults.items() if names]:
            raise self.refusal(f"its weights do not fit the authors' network ({'; '.join(found)})")
        module.load_state_dict(weights)

    def refusal(self, reason: str) -> UsageError:
        return UsageError(f"{self.path} is not converted: {reason}.")

    def convert(self, method: str) -> tuple[Any, Any]:
        """A model that records where its weights came from, and its processor."""
        if (converter := get_method(method).convert) is None:
            able = ", ".join(name for name in method_names() if get_method(name).convert)
            raise UsageError(f"{method} has no converter. These have one: {able}.")
        model, processor = converter(self)
        source = {"file": self.path.name, "sha256": self.sha256, "data": self.data}
        generators = [self.trained_on] if self.trained_on else []
        model.config.provenance = {"method": method, "generators": generators, "converted_from": source}
        return model, processor


def read_weights(path: Path) -> Weights:
    """A state dict, bare or inside a trainer's checkpoint, without the prefix that training on several GPUs adds."""
    try:
        # Trainers often store their command line, which is plain data too.
        with torch.serialization.safe_globals([argparse.Namespace]):
            is_pickle = path.suffix != ".safetensors"
            stored = torch.load(path, map_location="cpu", weights_only=True) if is_pickle else load_file(path)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError, ValueError, OSError) as error:
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise UsageError(
                f"{path} holds more than weights ({named[1]}), and loading that could run code. "
                "Where you trust it, load it yourself and save its state dict alone."
            ) from error
        raise UsageError(
            f"{path} cannot be read as a PyTorch checkpoint. It may be cut short, a Git LFS pointer or a web page."
        ) from error
    for key in ("model", "state_dict"):
        if isinstance(stored, dict) and isinstance(stored.get(key), dict):
            stored = stored[key]
    if not isinstance(stored, dict) or not all(isinstance(k, str) and torch.is_tensor(v) for k, v in stored.items()):
        raise UsageError(f"{path} holds no state dict, either bare or under the key model or state_dict.")
    return {name.removeprefix("module."): value for name, value in stored.items()}


def renamed(weights: Weights, names: Mapping[str, str | None]) -> Weights:
    """Replace these patterns in each name, in turn. A weight whose name meets a pattern with None is dropped."""
    for pattern, new in names.items():
        if new is None:
            weights = {name: value for name, value in weights.items() if not re.search(pattern, name)}
        else:
            weights = {re.sub(pattern, new, name): value for name, value in weights.items()}
    return weights
