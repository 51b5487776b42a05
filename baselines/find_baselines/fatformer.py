"""FatFormer (Liu et al., 2024): frozen CLIP with forgery adapters, compared with two image-conditioned prompts."""

from typing import Any

import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

from find_hf.backbones import find_weights
from find_hf.errors import UsageError
from find_hf.recipes import BACKBONES, Settings, short_name
from find_hf.storage import Released

from .adapters import CrossBlock, ForgeryAdapter
from .base import BaselineConfig, BaselineModel, register
from .fatformer_weights import clip_args, our_weights
from .processing import IMAGENET, BaselineImageProcessor, before_crop, square_view

_CONTEXT_VECTORS = 8


class FatFormerConfig(BaselineConfig):
    """`backbone_args` are those of `open_clip.CLIP`, and `prompt_tokens` spell `real.` and `fake.`.

    `prompt_heads` is the number of heads in the two blocks that join image and text.
    """

    model_type = "fatformer"
    prompt_tokens: list[list[int]] | None = None
    prompt_heads: int = 8


class FatFormerForImageClassification(BaselineModel):
    config_class = FatFormerConfig

    def random_backbone(self) -> Any:
        from open_clip import CLIP  # Here, since it takes seconds to import.

        return CLIP(**self.config.backbone_args)

    def assemble(self) -> None:
        clip = self.backbone.requires_grad_(False)
        # The prompts' few embeddings are all that is needed of the vocabulary.
        self.register_buffer("prompts", clip.token_embedding(torch.tensor(self.config.prompt_tokens)))
        del clip.token_embedding
        depth, (width, joint_width) = len(clip.visual.transformer.resblocks), clip.visual.proj.shape
        self.adapters = nn.ModuleDict({str(depth * third // 3): ForgeryAdapter(width) for third in (1, 2, 3)})
        self.context = nn.Parameter(0.02 * torch.randn(_CONTEXT_VECTORS, joint_width))
        self.prompt_block, self.patch_block = (CrossBlock(joint_width, self.config.prompt_heads) for _ in range(2))

    def image_tokens(self, pixel_values: torch.Tensor) -> torch.Tensor:
        visual = self.backbone.visual
        tokens = visual._embeds(pixel_values)
        for number, block in enumerate(visual.transformer.resblocks, start=1):
            tokens = tokens + block.attention(block.ln_1(tokens))
            adapted = self.adapters[str(number)](tokens) if str(number) in self.adapters else 0
            tokens = tokens + block.mlp(block.ln_2(tokens)) + adapted
        return visual.ln_post(tokens) @ visual.proj

    def text_features(self, context: torch.Tensor) -> torch.Tensor:
        """Both prompts for each image, with its context vectors after the start token."""
        clip = self.backbone
        prompts = self.prompts.expand(len(context), -1, -1, -1)
        parts = [prompts[:, :, :1], context[:, None].expand(-1, 2, -1, -1), prompts[:, :, 1:]]
        tokens = torch.cat(parts, dim=2).flatten(0, 1)
        # Attention is causal, so CLIP's padding after the end token would change nothing.
        length = tokens.shape[1]
        tokens = clip.transformer(
            tokens + clip.positional_embedding[:length], attn_mask=clip.attn_mask[:length, :length]
        )
        return (clip.ln_final(tokens[:, -1]) @ clip.text_projection).unflatten(0, (-1, 2))

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        image = self.image_tokens(pixel_values)
        text = self.text_features(self.prompt_block(self.context.expand(len(image), -1, -1), image))
        patches = self.patch_block(image[:, 1:], text).mean(1, keepdim=True)
        both = F.normalize(image[:, :1].float(), dim=-1) + F.normalize(patches.float(), dim=-1)
        return self.backbone.logit_scale.exp() * (both * F.normalize(text.float(), dim=-1)).sum(-1)


class Options(Settings):
    backbone: str = "clip-vit-b16"
    pretrained: bool = True
    backbone_args: dict[str, Any] = {}


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    import open_clip

    vits = {short: row for short, row in BACKBONES.items() if row.open_clip.startswith("ViT")}
    if (row := vits.get(short_name(options.backbone))) is None:
        raise UsageError(f"fatformer needs CLIP's text tower too, so its backbone is one of: {', '.join(vits)}.")
    name, repo = row.open_clip, row.repo
    args = open_clip.get_model_config(name) | options.backbone_args
    clip, source = open_clip.CLIP(**args), None
    if options.pretrained:
        weights, source = find_weights(name, repo)
        clip.load_state_dict(load_file(weights))
    config = FatFormerConfig(backbone=name, backbone_args=args, backbone_source=source, prompt_tokens=_prompt_tokens())
    side = args["vision_cfg"]["image_size"]
    return FatFormerForImageClassification(config, clip), square_view(side, squash=before_crop(side), **IMAGENET)


def convert(released: Released) -> tuple[BaselineModel, BaselineImageProcessor]:
    """The checkpoint holds all of CLIP."""
    args = clip_args(released)
    config = FatFormerConfig(backbone_args=args, prompt_tokens=_prompt_tokens(), prompt_heads=12)
    model = FatFormerForImageClassification(config)
    released.load_into(model, our_weights(released) | {"backbone.attn_mask": model.backbone.attn_mask})
    side = args["vision_cfg"]["image_size"]
    return model, square_view(side, squash=before_crop(side), resample=Image.Resampling.BILINEAR, **IMAGENET)


def _prompt_tokens() -> list[list[int]]:
    from open_clip import tokenize

    return tokenize(["real.", "fake."])[:, :4].tolist()


METHOD = register(FatFormerForImageClassification, Options, build, convert)
