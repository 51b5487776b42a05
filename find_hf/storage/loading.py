"""Loading a finished model by folder, Hub id or name. It never runs a model's own code."""

from typing import Any

from safetensors import SafetensorError
from transformers import CONFIG_MAPPING, AutoImageProcessor, AutoModelForImageClassification, PreTrainedModel

from ..errors import UsageError
from ..methods import get_method, method_names
from ..model import registration  # noqa: F401
from ..model.records_find import tie_records
from .head_format import load_head
from .locating import ModelName, StoredModel, resolve_model
from .quiet import no_progress_bars


@no_progress_bars()
def load_model(model: ModelName) -> tuple[PreTrainedModel, Any]:
    """An image classifier in fp32 with all of its weights, and its processor."""
    stored = resolve_model(model)
    register_method(stored)
    try:
        processor = _load_processor(stored)
        network = load_head(stored.folder) if stored.is_head else _load_whole(stored)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise UsageError(f"Cannot load the model {stored.name}: {error}") from error
    tie_records(network)
    return network, processor


def register_method(model: StoredModel) -> None:
    """Importing a method registers its model with the Auto classes. The one named like the model is the likeliest."""
    kind = model.config.get("model_type")
    for name in sorted(method_names(), key=lambda name: name != kind):
        if kind not in CONFIG_MAPPING:
            get_method(name)


def _load_whole(model: StoredModel) -> PreTrainedModel:
    network, report = AutoModelForImageClassification.from_pretrained(
        model.folder, dtype="float32", use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"it lacks {len(missing)} of its weights, such as {missing[0]}.")
    return network


def _load_processor(model: StoredModel) -> Any:
    """Where the processor's class has a name of old, such as `ViTFeatureExtractor`, the model's type decides."""
    config = None
    if (kind := model.config.get("model_type")) in CONFIG_MAPPING:
        config = CONFIG_MAPPING[kind].from_pretrained(model.folder)
    return AutoImageProcessor.from_pretrained(model.folder, config=config, trust_remote_code=False)
