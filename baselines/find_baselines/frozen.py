"""What UnivFD and RINE share: a frozen backbone, whose results can be kept."""

from typing import Any

import torch
from timm.models.vision_transformer import Block, VisionTransformer
from transformers.modeling_outputs import ImageClassifierOutput

from find_hf.model import weights_digest

from .base import BaselineModel
from .map_cache import MapCache


class FrozenBackboneModel(BaselineModel):
    """Only `decide` learns, so training can keep the `frozen_features`: see a recipe's `feature_draws`."""

    _kept: tuple[MapCache, dict[str, Any]] | None = None

    def frozen_features(self, pixel_values: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def decide(self, features: torch.Tensor) -> torch.Tensor:
        return self.head(features)

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        if pixel_values.ndim == 5:  # Several crops of each image.
            return torch.stack([self.classify(crops) for crops in pixel_values.unbind(1)]).mean(0)
        return self.decide(self.frozen_features(pixel_values))

    def from_features(self, features: torch.Tensor) -> ImageClassifierOutput:
        return self._output(self.decide(features))

    def keep_test_maps(self) -> None:
        """For a benchmark, in which all detectors on one backbone then share one pass over each image."""
        tensors = (tensor for name, tensor in self.backbone.named_parameters() if not name.startswith("head."))
        arguments = {key: value for key, value in (self.config.backbone_args or {}).items() if key != "num_classes"}
        settings = {"backbone": self.config.backbone, "arguments": arguments, "weights": weights_digest(tensors)}
        self._kept = MapCache("test"), settings

    def class_tokens(self, pixel_values: torch.Tensor) -> torch.Tensor:
        """A ViT's class token within each block, after its second norm, and then after the last block."""
        if not self._kept:
            return _class_tokens(self.backbone, pixel_values)
        cache, settings = self._kept
        settings = settings | {"narrow": torch.is_autocast_enabled(pixel_values.device.type)}
        found: list[Any] = [cache.get(settings, pixels) for pixels in pixel_values]
        if missing := [row for row, tokens in enumerate(found) if tokens is None]:
            for row, tokens in zip(missing, _class_tokens(self.backbone, pixel_values[missing]).cpu(), strict=True):
                found[row] = tokens
                cache.put(settings, pixel_values[row], tokens)
        return torch.stack(found).to(pixel_values.device)


def has_class_tokens(backbone: Any) -> bool:
    is_vit = isinstance(backbone, VisionTransformer) and backbone.cls_token is not None
    return is_vit and all(isinstance(block, Block) for block in backbone.blocks)


def _class_tokens(vit: Any, pixel_values: torch.Tensor) -> torch.Tensor:
    """timm offers only the blocks' outputs."""
    tokens, taken = vit.norm_pre(vit._pos_embed(vit.patch_embed(pixel_values))), []
    for block in vit.blocks:
        tokens = tokens + block.ls1(block.attn(block.norm1(tokens)))
        normed = block.norm2(tokens)
        taken.append(normed[:, 0].clone())  # A view would keep all tokens in memory.
        tokens = tokens + block.ls2(block.mlp(normed))
    return torch.stack([*taken, tokens[:, 0]], dim=1)
