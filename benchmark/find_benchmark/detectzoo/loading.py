"""Loading one of DetectZoo's image detectors with a user's options, and saying what is wrong with it."""

import importlib
import inspect
import logging
import os
import tempfile
from collections.abc import Mapping
from typing import Any

import detectzoo
from detectzoo.core.registry import _ALIASES, _REGISTRY
from PIL import Image

from find_hf.errors import UsageError
from find_hf.scoring import pick_device

logger = logging.getLogger(__name__)

_CONVERT = "For the authors' scores, use find-hf convert CHECKPOINT --method {} --output DIR, and enter DIR."
_NO_WAVELETS = (
    "It imports pytorch_wavelets, which needs PyWavelets and pkg_resources but installs neither, "
    "and current setuptools no longer has pkg_resources."
)
# The faults of DetectZoo 0.1.4.
_FAILS_ON_IMPORT = {"safe": _NO_WAVELETS, "fatformer": f"{_NO_WAVELETS} {_CONVERT.format('fatformer')}"}
_WRONG_SCORES = {
    "univfd": "It builds CLIP without QuickGELU, the activation that the weights were trained with, "
    f"so its scores are not the authors'. {_CONVERT.format('univfd')}"
}


def load_detector(name: str, device: str, options: Mapping[str, Any]) -> Any:
    name, known = _ALIASES.get(name, name), detectzoo.list_detectors("image")
    if name not in known:
        raise UsageError(f"DetectZoo has no image detector {name!r}. It has: {', '.join(known)}.")
    options = _checked(name, options)
    if name in _WRONG_SCORES:
        logger.warning("DetectZoo's %s is faulty. %s", name, _WRONG_SCORES[name])
    device = str(pick_device(device))
    try:
        if name in _FAILS_ON_IMPORT:  # Now, and not after they have downloaded their weights.
            importlib.import_module("pytorch_wavelets")
        detector = detectzoo.load_detector(name, device=device, **options)
        # Some import their libraries and load their weights only when first asked.
        with tempfile.TemporaryDirectory() as folder:
            Image.linear_gradient("L").convert("RGB").save(path := os.path.join(folder, "image.png"))
            detector.predict(path)
    except ImportError as error:
        raise UsageError(f"DetectZoo's {name} fails on import ({error}). {_FAILS_ON_IMPORT.get(name, '')}") from error
    except Exception as error:  # Its detectors download and unpickle, each with errors of its own.
        raise UsageError(f"DetectZoo cannot load {name}: {error}") from error
    return detector


def _checked(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """DetectZoo ignores options that it does not know, and may download its own weights in place of missing ones."""
    signatures = (inspect.signature(kind.__init__) for kind in _REGISTRY[name].__mro__)
    takes = {
        key for signature in signatures for key, p in signature.parameters.items() if not str(p).startswith("*")
    } - {"self", "device"}
    checked = {}
    for key, value in options.items():
        key = "checkpoint_path" if key == "checkpoint" and key not in takes and "checkpoint_path" in takes else key
        if key not in takes:
            raise UsageError(f"DetectZoo's {name} has no option {key!r}. It has: {', '.join(sorted(takes))}.")
        if key.endswith("_path") and not os.path.exists(value := os.path.expanduser(str(value))):
            raise UsageError(f"There is no file {value}.")
        if key == "threshold" and type(value) not in (int, float):
            raise UsageError(f"A threshold must be a number, not {value!r}.")
        checked[key] = value
    return checked
