"""Which folders are ours to write to, and which of their files belong to the model there.

A folder that we write gets a list of the model's files. Those of release 0.2.0 have none, and are known by their
configuration or their training checkpoint.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ..disk.atomic import replacing
from ..errors import UsageError
from .licensing import is_card_or_licence
from .locating import CONFIG_FILE, FIGURES_FILE, HEAD_FILE, STEPS_FILE, read_config

LIST_FILE, FORMAT_VERSION = ".find-hf.json", 1
STAGING, LOCK_FILE = ".find-hf-staging-", ".find-hf.lock"
# Left by our own runs, by file managers, and by file systems.
_LITTER = (".lock", LOCK_FILE, f"{STAGING}*", ".*.partial", ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")
_INDEX = "model.safetensors.index.json"
# If one of these stayed beside a new model, it would be read as a part of it.
DECISIVE = (CONFIG_FILE, "preprocessor_config.json", "processor_config.json", "model.safetensors", _INDEX, HEAD_FILE)
METRICS_FILE = "metrics.jsonl"
TRAINING_FILES = (METRICS_FILE, "damaged.json")
_CODE = tuple(f"{part}_find.py" for part in ("configuration", "modeling", "image_processing", "pixels", "views"))
_GRAPHS = (STEPS_FILE, "model.onnx", "model.onnx.data", "model.xml", "model.bin")


def model_files(folder: Path) -> set[str]:
    """The names of the files that a new model replaces. Raises `UsageError` if the folder is neither empty nor ours."""
    if (folder / LIST_FILE).exists():
        return _listed(folder)
    if _has_our_config(folder):
        return _unlisted(folder)
    others = sorted(path.name for path in folder.glob("*") if not any(map(path.match, _LITTER)))
    if has_our_checkpoint(folder):
        return {METRICS_FILE} & {*others}
    if others:
        raise UsageError(
            f"{folder} holds files that find-hf did not write, such as {others[0]}. Choose a new or empty folder."
        )
    return set()


def write_list(folder: Path, files: Iterable[Path]) -> None:
    """A card or a licence is listed with its hash: once the user has edited it, it is theirs."""
    listed = {path.name: _sha256(path) if is_card_or_licence(path) else None for path in sorted(files)}
    with replacing(folder / LIST_FILE) as partial:
        partial.write_text(json.dumps({"format_version": FORMAT_VERSION, "files": listed}, indent=1) + "\n")


def _listed(folder: Path) -> set[str]:
    try:
        stored = json.loads((folder / LIST_FILE).read_bytes())
        version, files = int(stored["format_version"]), dict(stored["files"])
    except (ValueError, TypeError, KeyError):
        raise UsageError(f"{folder / LIST_FILE} is damaged, so the model's files are not known. Delete it.") from None
    if version > FORMAT_VERSION:
        raise UsageError(f"{folder} was written by a newer release. Upgrade find-hf to write to it.")
    present = (path for path in folder.iterdir() if path.name in files and path.is_file())
    return {path.name for path in present if not files[path.name] or files[path.name] == _sha256(path)}


def _unlisted(folder: Path) -> set[str]:
    """The files of a model that release 0.2.0 or `save_pretrained` wrote."""
    names = {*DECISIVE, *_CODE, FIGURES_FILE, "damaged.json"}
    if (folder / STEPS_FILE).exists():
        names.update(_GRAPHS)
    with suppress(OSError):
        if b'"val/balanced_accuracy"' in (folder / METRICS_FILE).read_bytes():
            names.add(METRICS_FILE)
    with suppress(OSError, ValueError, KeyError):
        names.update(json.loads((folder / _INDEX).read_bytes())["weight_map"].values())
    return {path.name for path in folder.iterdir() if path.name in names and path.is_file()}


def _has_our_config(folder: Path) -> bool:
    try:
        config = read_config(folder)
    except (OSError, UsageError):
        return False
    built_here = {"model_type", "format_version", "backbone", "backbone_args"} <= config.keys()
    return built_here or (isinstance(config.get("calibration"), dict) and "photographs" in config["calibration"])


def has_our_checkpoint(folder: Path) -> bool:
    try:
        with safe_open(folder / "checkpoint.safetensors", "numpy") as file:
            return {"format_version", "progress"} <= (file.metadata() or {}).keys()
    except (OSError, SafetensorError):
        return False


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
