"""Resolving a model's name, once, into the object that later steps pass on. It imports nothing heavy."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ..errors import UsageError

DEFAULT, RELEASED = "default", "released:"
CONFIG_FILE, HEAD_FILE, FIGURES_FILE = "config.json", "head.safetensors", "test_figures.json"
STEPS_FILE = "preprocessing.json"  # Only an export for another runtime has it.
# Only an exported service's model has it. It holds the hash of the model that was converted, and the files' checksums.
CONVERTED_FILE = "converted.json"
_SHIPPED = Path(__file__).parents[1] / "shipped"
MODEL_FILES = (CONFIG_FILE, "preprocessor_config.json", "processor_config.json", "model*.safetensors*", HEAD_FILE)


@dataclass(frozen=True)
class StoredModel:
    """A finished model on this machine's disk.

    Attributes:
        name: What to call it in print: a shipped model's name, its Hub id, or its folder's name.
        is_local: Whether it was named by a path.
    """

    name: str
    folder: Path
    is_local: bool

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what was read from the folder, which may be out of date by the time that it is unpickled."""
        return StoredModel, (self.name, self.folder, self.is_local)

    @property
    def is_head(self) -> bool:
        """Whether only the head is stored, for a backbone from the Hub."""
        return (self.folder / HEAD_FILE).is_file()

    @cached_property
    def converted(self) -> dict[str, Any] | None:
        """Its `converted.json`, if it is an exported service's, which only OpenVINO can run."""
        path = self.folder / CONVERTED_FILE
        return json.loads(path.read_bytes()) if path.is_file() else None

    @cached_property
    def sha256(self) -> str:
        """A hash of all that decides its scores: weights, configuration and preprocessing."""
        if self.converted:
            return str(self.converted["sha256"])
        digest = hashlib.sha256()
        for path in sorted({path for pattern in MODEL_FILES for path in self.folder.glob(pattern)}):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @cached_property
    def config(self) -> dict[str, Any]:
        """Its `config.json`. For `calibration` and `provenance`, ask `records`."""
        return read_config(self.folder)

    @cached_property
    def records(self) -> dict[str, Any]:
        """Its `calibration` and `provenance`. Each is None if there is none, or if it describes other weights."""
        from ..model.records_find import RECORDS, TIES, records_of

        if self.config.get(TIES) and not self.is_head:
            tied = records_of(self.config, (tensor for _, tensor in self._tensors("pt")))
            return {name: tied[name] for name in RECORDS}
        return {name: self.config.get(name) for name in RECORDS}

    @cached_property
    def has_find_head(self) -> bool:
        """Whether it is a timm backbone under one of FIND's heads, which is what OpenVINO can run."""
        return self.is_head or any(name == "head.std" for name, _ in self._tensors(None))

    @property
    def exits_early(self) -> bool:
        """`FindConfig.exits_early`, without the seconds that importing transformers takes."""
        return bool(self.config.get("cascade"))

    @property
    def weight_files(self) -> list[Path]:
        """Those that loading reads, and no copy that the user keeps beside them."""
        for name in (HEAD_FILE, "model.safetensors"):
            if (self.folder / name).is_file():
                return [self.folder / name]
        return sorted(self.folder.glob("model-*-of-*.safetensors"))

    def _tensors(self, framework: str | None) -> Any:
        """Pairs of a name and, with a framework, a tensor."""
        try:
            for path in self.weight_files:
                with safe_open(path, framework or "numpy") as file:
                    names = file.keys()
                    yield from ((name, framework and file.get_tensor(name)) for name in names)
        except SafetensorError as error:
            raise UsageError(f"Cannot load the model {self.name}: its weights are damaged ({error}).") from error


# A folder, a Hub id as `owner/name[@revision]`, a shipped model's name or `released:NAME`, perhaps resolved already.
ModelName = str | os.PathLike[str] | StoredModel


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in _SHIPPED.glob(f"*/{CONFIG_FILE}"))


def resolve_model(model: ModelName, also: Sequence[str] = ()) -> StoredModel:
    """A model on the Hub is downloaded, with any further files that match the patterns in `also`."""
    if isinstance(model, StoredModel):
        return model
    if isinstance(model, str) and model in shipped_names():
        return StoredModel(model, _SHIPPED / model, False)
    if isinstance(model, str) and model.startswith(RELEASED):
        from .releases import converted_release

        return StoredModel(model, converted_release(model.removeprefix(RELEASED)), False)
    folder = Path(os.path.abspath(os.path.expanduser(model)))
    if folder.exists():
        found = StoredModel(folder.name, folder, True)
    else:
        found = StoredModel(str(model), _download(str(model), also), False)
    if not (found.folder / CONFIG_FILE).is_file():
        raise UsageError(f"{model} is not a finished model's folder: it has no config.json.")
    if found.converted:
        raise UsageError(f"{model} is converted for its service. Give find-hf the model that it was exported from.")
    if any(found.folder.glob("*.safetensors")):
        return found
    if (found.folder / STEPS_FILE).exists():
        raise UsageError(
            f"{model} is an ONNX or OpenVINO export, which is for your own program to run. "
            "Give find-hf the model that it was exported from."
        )
    has_pickles = any(found.folder.glob("pytorch_model*.bin")) or any(found.folder.glob("*.pt*"))
    reason = "Pickled weights can run code and are never loaded." if has_pickles else "No other kind is loaded."
    raise UsageError(f"{model} has no safetensors weights. {reason}")


def read_config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / CONFIG_FILE).read_bytes()))
    except (ValueError, TypeError) as error:
        raise UsageError(f"Cannot load the model {folder}: its config.json is damaged ({error}).") from error


def _download(model: str, also: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    from ..hub import HUB_ERRORS

    repo, _, revision = model.partition("@")
    choices = f"Give a folder, a Hub id as owner/name, or a shipped model: {', '.join(shipped_names())}."
    if "/" in repo:
        try:
            patterns = [*MODEL_FILES, FIGURES_FILE, STEPS_FILE, *also]
            return Path(snapshot_download(repo, revision=revision or None, allow_patterns=patterns))
        except HFValidationError:
            pass
        except HUB_ERRORS as error:
            problem = f"{model} is not a folder, and cannot be fetched from the Hub: {error}"
            raise UsageError(f"{problem}\n{choices}") from error
    raise UsageError(f"There is no model folder {model}. {choices}")
