"""FIND: tell diffusion-generated images from photographs with one plain classifier.

Names load lazily, so that the command line answers without importing torch. Importing any of them but
`Detector`, which can do without torch, registers FIND with the Auto classes of transformers.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .collator import NoiseAugmentingCollator
    from .model.configuration_find import FindConfig
    from .model.image_processing_find import FindImageProcessor
    from .model.modeling_find import FindForImageClassification
    from .scoring.detector import Detector
    from .storage.pretrained import pretrained

__all__ = [
    "Detector",
    "FindConfig",
    "FindForImageClassification",
    "FindImageProcessor",
    "NoiseAugmentingCollator",
    "pretrained",
]

_MODULES = {
    "Detector": "scoring.detector",
    "FindConfig": "model.configuration_find",
    "FindForImageClassification": "model.modeling_find",
    "FindImageProcessor": "model.image_processing_find",
    "NoiseAugmentingCollator": "collator",
    "pretrained": "storage.pretrained",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name != "Detector":
        import_module(".model.registration", __name__)
        import_module(".patches", __name__).open_files_in_pipelines()
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
