"""What all baselines share: the configuration, the model's contract and registration."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from timm.models.resnet import ResNet
from torch import nn
from torch.nn import functional as F
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoModelForImageClassification,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.modeling_outputs import ImageClassifierOutput

from find_hf.backbones import create_backbone, load_backbone
from find_hf.errors import UsageError
from find_hf.labels import LABEL_NAMES
from find_hf.methods import Method, Release
from find_hf.model import RecordsFollowWeights
from find_hf.recipes import Settings
from find_hf.storage import Released

from .processing import BaselineImageProcessor

# Version 2 added settings for converted models. A model of version 1 has none of them, and their defaults serve it.
FORMAT_VERSION = 2
# What most of the released detectors were trained on.
PROGAN_4 = "ProGAN and LSUN: car, cat, chair, horse"


class BaselineOptions(Settings):
    backbone: str
    pretrained: bool = True
    backbone_args: dict[str, Any] = {}
    image_size: PositiveInt = 224

    def load(self, **args: Any) -> tuple[Any, dict[str, Any]]:
        """The backbone, and the configuration fields that rebuild it."""
        return load_backbone(self.backbone, self.pretrained, args | self.backbone_args)


class BaselineConfig(PreTrainedConfig):
    backbone: str = ""
    backbone_args: dict[str, Any] | None = None
    backbone_source: dict[str, str] | None = None
    provenance: dict[str, Any] | None = None
    logit_shift: float = 0.0  # Set by `find-hf calibrate`.
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"This model has format version {self.format_version}. Upgrade find-hf to open it.")
        super().__post_init__(**kwargs)
        self.id2label = dict(enumerate(LABEL_NAMES))
        self.label2id = {name: index for index, name in enumerate(LABEL_NAMES)}


class BaselineModel(RecordsFollowWeights, PreTrainedModel):
    """A subclass adds its layers in `assemble`. `classify` gives one or two logits, by default from its `head`."""

    main_input_name = "pixel_values"
    input_modalities = ("image",)
    accepts_loss_kwargs = True

    def __init__(self, config: Any, backbone: Any = None) -> None:
        super().__init__(config)
        self.backbone = self.random_backbone() if backbone is None else backbone
        self.assemble()
        # `from_pretrained` leaves unsaved buffers uninitialised.
        for module in self.modules():
            module._non_persistent_buffers_set.clear()
        self.post_init()

    def random_backbone(self) -> Any:
        return create_backbone(self.config.backbone, self.config.backbone_args or {}, None)

    def assemble(self) -> None:
        raise NotImplementedError

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.head(self.backbone(pixel_values))

    def _init_weights(self, module: nn.Module) -> None:
        """Each layer keeps what its constructor or its pretrained weights gave it."""

    def forward(
        self,
        pixel_values: torch.Tensor,
        labels: torch.Tensor | None = None,
        num_items_in_batch: torch.Tensor | int | None = None,
        **kwargs: Any,
    ) -> ImageClassifierOutput:
        return self._output(self.classify(pixel_values), labels, num_items_in_batch)

    def _output(
        self, logits: torch.Tensor, labels: torch.Tensor | None = None, count: torch.Tensor | int | None = None
    ) -> ImageClassifierOutput:
        logits = logits.float()
        if logits.shape[1] == 1:  # Softmax and cross-entropy on (0, z) are sigmoid and binary cross-entropy on z.
            logits = F.pad(logits, (1, 0))
        if self.config.logit_shift:
            logits = torch.stack([logits[:, 0], logits[:, 1] + self.config.logit_shift], dim=1)
        if labels is None:
            return ImageClassifierOutput(logits=logits)
        count = len(labels) if count is None else count
        return ImageClassifierOutput(loss=F.cross_entropy(logits, labels, reduction="sum") / count, logits=logits)


def feature_width(backbone: Any) -> int:
    """The width of a timm network's output, which for CLIP may be its projection."""
    return int(backbone.num_classes or backbone.head_hidden_size)


def one_logit(width: int) -> nn.Linear:
    layer = nn.Linear(width, 1)
    nn.init.normal_(layer.weight, std=0.02)
    nn.init.zeros_(layer.bias)
    return layer


def require_resnet(backbone: Any, method: str) -> None:
    if not isinstance(backbone, ResNet):
        raise UsageError(f"{method} is built from the stages of a plain ResNet, such as resnet18 or resnet50.")


def register(
    model: type[BaselineModel],
    options: type[Settings],
    build: Callable[[Any], Any],
    convert: Callable[[Released], Any] | None = None,
    releases: Sequence[Release] = (),
) -> Method:
    config = model.config_class
    AutoConfig.register(config.model_type, config)
    AutoModelForImageClassification.register(config, model)
    processors = {"pil": BaselineImageProcessor, "torchvision": BaselineImageProcessor}
    AutoImageProcessor.register(config, image_processor_classes=processors)
    recipes = Path(__file__).parent / "recipes" / config.model_type
    return Method(options, build, recipes, default_recipe="paper", convert=convert, releases=releases)
