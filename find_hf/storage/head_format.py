"""A FIND model stored as its head alone, to be applied to an unchanged backbone from the Hub."""

from copy import deepcopy
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers.dynamic_module_utils import custom_object_save
from transformers.initialization import no_init_weights

from ..backbones import create_backbone, download_weights
from ..errors import UsageError
from ..model.configuration_find import FindConfig
from ..model.modeling_find import FindForImageClassification
from ..model.records_find import TIES
from .locating import HEAD_FILE


def load_head(folder: Path) -> FindForImageClassification:
    model = _on_pretrained_backbone(FindConfig.from_pretrained(folder))
    model.head.load_state_dict(load_file(folder / HEAD_FILE))
    return model.eval()


def save_head(model: FindForImageClassification, folder: Path) -> None:
    if not getattr(model.config, "backbone_source", None):
        raise UsageError("Only a FIND model on a backbone from the Hub can be stored as a head.")
    original = _on_pretrained_backbone(model.config).backbone.state_dict()
    if not all(torch.equal(tensor, original[name]) for name, tensor in model.backbone.state_dict().items()):
        raise UsageError("Training changed this model's backbone, so its head alone would give other scores.")
    config = deepcopy(model.config)
    vars(config).pop(TIES, None)  # They cover the backbone, whose resampled positions may round otherwise elsewhere.
    custom_object_save(model, folder, config)
    config.save_pretrained(folder)
    save_file(model.head.state_dict(), folder / HEAD_FILE)


def _on_pretrained_backbone(config: FindConfig) -> FindForImageClassification:
    weights = download_weights(**(config.backbone_source or {}))
    with no_init_weights():  # Drawing weights takes longer than loading them. A cascade's backbone is a ViT.
        args = config.backbone_args | ({"weight_init": "skip"} if config.cascade else {})
        backbone = create_backbone(config.backbone, args, weights)
    return FindForImageClassification(config, backbone)
