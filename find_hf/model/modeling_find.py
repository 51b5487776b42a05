"""FIND's models. This file is copied into saved models, so it imports only its siblings."""

import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import timm
import torch
from torch import nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPooling, ImageClassifierOutput

from .cascade_find import Cascade
from .configuration_find import FindConfig
from .heads_find import FindHead, Head
from .records_find import RecordsFollowWeights
from .tokens_find import embed, through, vit_depth


class FindPreTrainedModel(RecordsFollowWeights, PreTrainedModel):
    """The backbone and its features. `pixel_values` has one view of each image, or a stack of views.

    The constructor downloads nothing and leaves the backbone random, unless it is handed one.
    `find_hf.backbones.build_find` starts from pretrained weights.
    """

    config_class = FindConfig
    main_input_name = "pixel_values"
    input_modalities = ("image",)
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["FindForImageClassification", "FindModel"]

    def __init__(self, config: FindConfig, backbone: Any = None) -> None:
        super().__init__(config)
        if backbone is None:
            backbone = timm.create_model(config.backbone, pretrained=False, num_classes=0, **config.backbone_args)
        self.backbone = backbone
        # `from_pretrained` leaves unsaved buffers uninitialised, and not every timm model can refill its own.
        for module in backbone.modules():
            module._non_persistent_buffers_set.clear()
        self.cascade: Any = Cascade(**config.cascade) if config.cascade else None
        if self.cascade:
            self.cascade.check(backbone)
        elif not all(1 <= block <= vit_depth(backbone) for block in config.feature_blocks or ()):
            raise ValueError(f"feature_blocks needs a ViT with a class token and blocks {config.feature_blocks}.")
        if blocks := [block for part in config.blocks_read for block in part or ()]:
            backbone.prune_intermediate_layers([max(blocks) - 1], prune_norm=True)

    @classmethod
    def from_pretrained(cls, *args: Any, runtime: str | None = None, **kwargs: Any) -> Any:
        """With `runtime="auto"`, which needs find-hf, a classifier scores as fast as `find-hf detect` does."""
        try:
            loaded = super().from_pretrained(*args, **kwargs)
        except OSError as error:
            if "model.safetensors" not in str(error):
                raise
            raise OSError(
                f"{error} If it holds a head without its backbone (head.safetensors), pass find_hf.pretrained(MODEL) "
                "in its place, or write the whole model with: find-hf export MODEL --output FOLDER"
            ) from None
        if runtime:
            model = loaded[0] if isinstance(loaded, tuple) else loaded
            importlib.import_module("find_hf.scoring.shortcut").add_shortcut(model, runtime)
        return loaded

    def _init_weights(self, module: nn.Module) -> None:
        """Only the head: timm has initialised or loaded the backbone already."""
        if isinstance(module, Head):
            module.reset()

    def _set_gradient_checkpointing(self, enable: bool = True, *_: Any, **__: Any) -> None:
        self.backbone.set_grad_checkpointing(enable)
        self.gradient_checkpointing = enable

    def enable_input_require_grads(self) -> None:
        """Checkpoints that are not reentrant, as timm's and ours, need no gradient of the input."""

    def features(self, pixel_values: torch.Tensor) -> torch.Tensor:
        """What the head reads: one vector for each image. Those of several crops are averaged."""
        vit = self.backbone
        if self.cascade:
            return self.cascade.features(vit, pixel_values)
        if pixel_values.ndim == 5:
            features = self.features(pixel_values.flatten(0, 1)).float()
            return features.reshape(-1, pixel_values.shape[1], features.shape[-1]).mean(1)
        if self.config.feature_blocks:
            return torch.cat([tokens.mean(1).float() for tokens in self._taps(pixel_values)], dim=1)
        if (depth := vit_depth(vit)) and vit.global_pool == "token":
            tokens = embed(vit, pixel_values)
            for number in range(1, depth + 1):
                tokens = through(vit, number, tokens, class_token_only=number == depth)
            return vit.forward_head(vit.norm(tokens))
        return vit(pixel_values)

    def crop_features(self, crop: torch.Tensor) -> torch.Tensor:
        """The last of the features: those that one crop gives without a whole view."""
        return self.cascade.crop_features(self.backbone, crop) if self.cascade else self.features(crop)

    def hidden_states(self, pixel_values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """A ViT's embeddings and each block's tokens, or another backbone's feature maps.

        The views of a stack follow each other along the tokens, or along the maps' second axis.
        """
        views = pixel_values.flatten(0, -4)
        if depth := vit_depth(self.backbone):
            states = [embed(self.backbone, views)]
            for number in range(1, depth + 1):
                states.append(through(self.backbone, number, states[-1]))
        else:
            states = self.backbone.forward_intermediates(views, intermediates_only=True)
        return tuple(state.unflatten(0, (len(pixel_values), -1)).flatten(1, 2) for state in states)

    def _taps(self, pixel_values: torch.Tensor) -> Iterator[torch.Tensor]:
        """The groups of tokens whose means feed a head on `feature_blocks`."""
        blocks = [number - 1 for number in sorted(set(self.config.feature_blocks))]
        for patches, prefix in self.backbone.forward_intermediates(
            pixel_values, blocks, return_prefix_tokens=True, output_fmt="NLC", intermediates_only=True
        ):
            yield from (prefix[:, :1], patches)

    def _wants_hidden_states(self, asked: bool | None) -> bool:
        return bool(self.config.output_hidden_states if asked is None else asked)


class FindModel(FindPreTrainedModel):
    """FIND without its head, for feature extraction. `pooler_output` is what the head would read."""

    _keys_to_ignore_on_load_unexpected = [r"^head\."]

    def __init__(self, config: FindConfig, backbone: Any = None) -> None:
        super().__init__(config, backbone)
        self.post_init()

    def forward(
        self, pixel_values: torch.Tensor, output_hidden_states: bool | None = None, **kwargs: Any
    ) -> BaseModelOutputWithPooling:
        pixel_values = pixel_values.to(self.dtype)
        states = self.hidden_states(pixel_values)
        return BaseModelOutputWithPooling(
            last_hidden_state=states[-1],
            pooler_output=self.features(pixel_values),
            hidden_states=states if self._wants_hidden_states(output_hidden_states) else None,
        )


class FindForImageClassification(FindPreTrainedModel):
    """A binary classifier; what makes it FIND is its training with `NoiseAugmentingCollator`."""

    accepts_loss_kwargs = True
    # A faster way to the logits, which gives None where it does not apply.
    shortcut: Callable[[Any, torch.Tensor], torch.Tensor | None] | None = None

    def __init__(self, config: FindConfig, backbone: Any = None) -> None:
        super().__init__(config, backbone)
        self.head: Any
        if self.cascade:
            self.head = self.cascade.head(self.backbone)
        elif config.feature_blocks:
            self.head = FindHead(2 * len(set(config.feature_blocks)) * self.backbone.embed_dim, config.num_labels)
        else:
            width = getattr(self.backbone, "head_hidden_size", None) or self.backbone.num_features
            self.head = FindHead(width, config.num_labels)
        config.auto_map = {"AutoModel": "modeling_find.FindModel", **getattr(config, "auto_map", {})}
        self.post_init()

    def logits(self, pixel_values: torch.Tensor) -> torch.Tensor:
        if self.shortcut and (logits := self.shortcut(self, pixel_values)) is not None:
            return logits
        # Training needs a gradient for every weight, and a compiler needs fixed shapes.
        compiling = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
        if self.cascade and not (self.training or compiling):
            return self.cascade.run(self.backbone, self.head, pixel_values)[0]
        return self.head(self.features(pixel_values))

    @torch.no_grad()
    def fit_statistics(self, batches: Iterable[torch.Tensor]) -> None:
        """Standardise the head's input on these batches of pixel values. Call it before training."""
        features = torch.cat([self.features(batch).float() for batch in batches])
        spread = features.std(0, correction=0)
        self.head.mean.copy_(features.mean(0))
        # The floor keeps a feature that happens to be constant on few images from swamping the others.
        self.head.std.copy_(spread.clamp_min(0.1 * spread.median()).clamp_min(1e-6))

    def forward(
        self,
        pixel_values: torch.Tensor,
        labels: torch.Tensor | None = None,
        num_items_in_batch: torch.Tensor | int | None = None,
        output_hidden_states: bool | None = None,
        **kwargs: Any,
    ) -> ImageClassifierOutput:
        """`Trainer` passes `num_items_in_batch`, so that images weigh the same in accumulated batches of any size."""
        pixel_values = pixel_values.to(self.dtype)
        logits, loss = self.logits(pixel_values), None
        if labels is not None:
            count = len(labels) if num_items_in_batch is None else num_items_in_batch
            loss = F.cross_entropy(logits, labels, reduction="sum") / count
        states = self.hidden_states(pixel_values) if self._wants_hidden_states(output_hidden_states) else None
        return ImageClassifierOutput(loss=loss, logits=logits, hidden_states=states)


FindModel.register_for_auto_class("AutoModel")
FindForImageClassification.register_for_auto_class("AutoModelForImageClassification")
