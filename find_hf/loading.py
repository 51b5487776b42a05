"""Loading a finished model by folder, Hub id or `default`. It never unpickles and never runs a model's own code."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers import CONFIG_MAPPING, AutoImageProcessor, AutoModelForImageClassification, PreTrainedModel

from . import auto  # noqa: F401
from .errors import UsageError
from .head_format import HEAD_FILE, load_head
from .hub import HUB_ERRORS
from .methods import get_method, method_names

DEFAULT = "default"
_MODEL_FILES = ("config.json", "preprocessor_config.json", "processor_config.json", "model*.safetensors*", HEAD_FILE)


def locate_model(model: str | os.PathLike[str]) -> Path:
    """The folder that holds a model, downloading it first if it is on the Hub (`owner/name[@revision]`)."""
    if model == DEFAULT:
        return Path(__file__).parent / DEFAULT
    folder = Path(model).expanduser()
    if not folder.exists():
        repo, _, revision = str(model).partition("@")
        try:
            folder = Path(snapshot_download(repo, revision=revision or None, allow_patterns=list(_MODEL_FILES)))
        except HFValidationError:
            raise UsageError(f"There is no model folder {model}.") from None
        except HUB_ERRORS as error:
            raise UsageError(f"{model} is not a folder, and cannot be fetched from the Hub: {error}") from error
    if not (folder / "config.json").is_file():
        raise UsageError(f"{model} is not a finished model's folder: it has no config.json.")
    if not any(folder.glob("*.safetensors")):
        raise UsageError(f"{model} has no safetensors weights. Pickled weights can run code and are never loaded.")
    return folder


def load_model(model: str | os.PathLike[str]) -> tuple[PreTrainedModel, Any]:
    """An image classifier in fp32 with all of its weights, and its processor."""
    folder = locate_model(model)
    try:
        kind = json.loads((folder / "config.json").read_bytes()).get("model_type")
        # Importing a method registers its model. The one named like the model is the likeliest.
        for name in sorted(method_names(), key=lambda name: name != kind):
            if kind not in CONFIG_MAPPING:
                get_method(name)
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        if (folder / HEAD_FILE).is_file():
            return load_head(folder), processor
        network, report = AutoModelForImageClassification.from_pretrained(
            folder, dtype="float32", use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise UsageError(f"Cannot load the model {model}: {error}") from error
    if missing := sorted(report["missing_keys"]):
        raise UsageError(f"The model {model} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return network, processor


def model_hash(folder: Path) -> str:
    """SHA-256 over all that decides a model's scores: weights, configuration and preprocessing."""
    digest = hashlib.sha256()
    for path in sorted({path for pattern in _MODEL_FILES for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
