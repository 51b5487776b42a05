"""Running part of a timm ViT. This file is copied into saved models."""

from collections.abc import Sequence
from typing import Any

import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block, VisionTransformer
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


def vit_depth(backbone: Any) -> int:
    """The number of blocks of a ViT with a class token, or else 0."""
    return len(backbone.blocks) if type(backbone) is VisionTransformer and backbone.cls_token is not None else 0


def embed(vit: Any, pixel_values: torch.Tensor) -> torch.Tensor:
    """The input of the first block, which timm's `forward_intermediates` does not give."""
    return vit.norm_pre(vit.patch_drop(vit._pos_embed(vit.patch_embed(pixel_values))))


def through(vit: Any, number: int, tokens: torch.Tensor, class_token_only: bool = False) -> torch.Tensor:
    """The output of one block, counted from 1."""
    block = vit.blocks[number - 1]
    if class_token_only and _is_plain(block):
        return _class_token_through(block, tokens)
    if vit.grad_checkpointing and torch.is_grad_enabled():
        return checkpoint(block, tokens, use_reentrant=False)
    return block(tokens)


def summaries(
    vit: Any, tokens: torch.Tensor, wanted: Sequence[int], done: int, stop: int
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """The normalised class token, or else the mean patch token, of the wanted blocks after `done`, up to `stop`.

    Only the class token goes through block `stop`. So this takes the input of block `done`, or of the first block if
    that is 0, and also returns the input of block `stop`.
    """
    found, has_token = [], vit.cls_token is not None
    for number in range(max(done, 1), stop + 1):
        output = through(vit, number, tokens, class_token_only=has_token and number == stop)
        tokens = tokens if number == stop else output
        if number in wanted and number > done:
            summary = output[:, 0].float() if has_token else output[:, vit.num_prefix_tokens :].float().mean(1)
            found.append(F.layer_norm(summary, (vit.embed_dim,)))
    return tokens, found


def _is_plain(block: Any) -> bool:
    """Whether its keys and values are a bare linear map of the tokens, with no adapter, norm, gate or dropout."""
    if type(block) is not Block or type(attention := block.attn) is not Attention:
        return False
    bare = type(attention.qkv) is nn.Linear and type(attention.k_norm) is nn.Identity
    return bare and not attention.attn_drop.p and getattr(attention, "gate", None) is None


def _class_token_through(block: Any, tokens: torch.Tensor) -> torch.Tensor:
    """`block(tokens)[:, :1]` for a hundredth of the arithmetic.

    No token's key or value is computed. The keys' weights are applied to the one query instead, and the values' weights
    to the tokens once they are mixed. The keys' bias would shift all of a head's logits alike.
    """
    attention, normed = block.attn, block.norm1(tokens)
    to_query, to_key, to_value = attention.qkv.weight.unflatten(0, (3, attention.num_heads, -1))
    query_bias, _, value_bias = (0, 0, 0) if attention.qkv.bias is None else attention.qkv.bias.chunk(3)
    query = F.linear(normed[:, 0], to_query.flatten(0, 1)) + query_bias
    query = query.unflatten(1, (attention.num_heads, -1)).transpose(0, 1) * attention.scale
    shares = ((query @ to_key).transpose(0, 1) @ normed.transpose(1, 2)).softmax(-1)
    mixed = ((shares @ normed).transpose(0, 1) @ to_value.transpose(1, 2)).transpose(0, 1).flatten(1) + value_bias
    mixed = attention.proj_drop(attention.proj(attention.norm(mixed[:, None])))
    token = tokens[:, :1] + block.drop_path1(block.ls1(mixed))
    return token + block.drop_path2(block.ls2(block.mlp(block.norm2(token))))
