"""Small random checkpoints under the names that each method's authors use. A weight follows from its name alone."""

import zlib

import numpy as np
import torch


def drawn(shapes):
    weights = {}
    for name, shape in shapes.items():
        values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        if len(shape) > 1:
            values *= (2 / np.prod(shape[1:])) ** 0.5
        else:
            values = 0.1 * values + name.endswith(("weight", "var", "scale"))
        weights[name] = torch.tensor(values, dtype=torch.float32)
    return weights


def inside(prefix, shapes):
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def batch_norm(name, width):
    return layer(name, width) | {f"{name}.running_{part}": (width,) for part in ("mean", "var")}


def attention(name, width):
    joined = {f"{name}.in_proj_weight": (3 * width, width), f"{name}.in_proj_bias": (3 * width,)}
    return joined | layer(f"{name}.out_proj", width, width)


def clip_blocks(width, depth):
    block = attention("attn", width) | layer("ln_1", width) | layer("ln_2", width)
    block |= layer("mlp.c_fc", 4 * width, width) | layer("mlp.c_proj", width, 4 * width)
    return {f"transformer.resblocks.{index}.{name}": shape for index in range(depth) for name, shape in block.items()}


def clip_tower(joint):
    """64 wide and 3 deep, on 4 × 4 patches of 56 pixels."""
    shapes = {"conv1.weight": (64, 3, 56, 56), "class_embedding": (64,), "positional_embedding": (17, 64)}
    return shapes | {"proj": (64, joint)} | layer("ln_pre", 64) | layer("ln_post", 64) | clip_blocks(64, 3)


def commfor(side=384):
    block = layer("attn.qkv", 1152, 384) | layer("attn.proj", 384, 384) | layer("norm1", 384) | layer("norm2", 384)
    block |= layer("mlp.fc1", 1536, 384) | layer("mlp.fc2", 384, 1536)
    shapes = {f"blocks.{index}.{name}": shape for index in range(12) for name, shape in block.items()}
    shapes |= {"cls_token": (1, 1, 384), "pos_embed": (1, (side // 16) ** 2 + 1, 384)} | layer("norm", 384)
    return drawn(inside("vit", shapes | layer("patch_embed.proj", 384, 3, 16, 16) | layer("head", 1, 384)))


def univfd():
    return drawn({"weight": (1, 768), "bias": (1,)})


def rine(width=8, layers=2):
    shapes = {"alpha": (1, 3, width)} | layer("head.0", width, width) | layer("head.3", width, width)
    for index in range(layers):
        shapes |= layer(f"proj1.{3 * index + 1}", width, width if index else 64)
        shapes |= layer(f"proj2.{3 * index + 1}", width, width)
    return drawn(shapes | layer("head.6", 1, width))


def ferretnet():
    shapes = {"cbr1.0.weight": (2, 3, 3, 3), "cbr2.0.weight": (4, 2, 3, 3), "feature.2.weight": (16, 16, 1, 1)}
    shapes |= batch_norm("cbr1.1", 2) | batch_norm("cbr2.1", 4) | layer("logit.1", 1, 16)
    for place, inputs, width in (("0.0", 4, 8), ("0.1", 8, 8), ("1.0", 8, 16)):
        block = {f"layers.{name}.weight": (width, 1, 3, 3) for name in ("0.conv1", "0.conv2", "3.depth_wise")}
        block |= {f"layers.{name}.weight": (width, width, 1, 1) for name in ("0.conv3", "3.point_wise")}
        block |= batch_norm("layers.1", width) | batch_norm("layers.4", width)
        if inputs != width:
            block |= layer("shortcut.0", width, inputs, 1, 1) | batch_norm("shortcut.1", width)
        shapes |= inside(f"feature.{place}", block)
    return drawn(shapes)


def bottlenecks(counts, kernel):
    shapes, inputs = {"conv1.weight": (64, 3, kernel, kernel)} | batch_norm("bn1", 64), 64
    for stage, count in enumerate(counts):
        width = 64 * 2**stage
        for index in range(count):
            block = {}
            for number, shape in enumerate([(width, inputs, 1, 1), (width, width, 3, 3), (4 * width, width, 1, 1)], 1):
                block |= {f"conv{number}.weight": shape} | batch_norm(f"bn{number}", shape[0])
            if not index:
                block |= {"downsample.0.weight": (4 * width, inputs, 1, 1)} | batch_norm("downsample.1", 4 * width)
            shapes, inputs = shapes | inside(f"layer{stage + 1}.{index}", block), 4 * width
    return shapes


def resnet(shapes):
    """With quiet branches, so that the logit stays near zero."""
    return {name: value / 10 if "bn3.weight" in name else value for name, value in drawn(shapes).items()}


def resnet50():
    return resnet(bottlenecks((3, 4, 6, 3), 7) | layer("fc", 1, 2048))


def npr():
    return resnet(bottlenecks((3, 4), 3) | layer("fc1", 1, 512))


def fatformer():
    def feed_forward(width, norm):
        return layer("linear1", 4 * width, width) | layer("linear2", width, 4 * width) | layer(norm, width)

    adapter = layer("first_conv_layer", 64, 64, 1) | layer("second_conv_layer", 64, 64, 1) | {"freq_scale": (1,)}
    adapter |= feed_forward(64, "norm3") | layer("dwt_norm", 64)
    for band in ("intra", "inter"):
        adapter |= attention(f"{band}_band", 64) | layer(f"norm_{band}", 64)
    tower = clip_tower(192)
    for index in range(3):
        tower |= inside(f"transformer.resblocks.{index}.forgery_aware_adapter", adapter)
    text = clip_blocks(192, 1) | layer("ln_final", 192)
    text |= {"positional_embedding": (77, 192), "text_projection": (192, 192), "logit_scale": ()}
    joining = feed_forward(192, "norm2") | layer("norm1", 192)
    prompts = {"ctx": (8, 192), "token_prefix": (2, 1, 192), "token_suffix": (2, 68, 192)}
    weights = drawn(
        inside("clip_model", inside("visual", tower) | text)
        | inside("language_guided_alignment", prompts | joining | attention("patch_basaed_enhancer", 192))
        | joining
        | attention("text_guided_interactor", 192)
    )
    weights |= {f"image_encoder.{name}": weights[f"clip_model.visual.{name}"] for name in tower}
    weights |= {f"text_encoder.{name}": weights[f"clip_model.{name}"] for name in text}
    weights["logit_scale"] = weights.pop("text_encoder.logit_scale")
    return weights


def adm():
    """Two levels of 32 channels on 16 pixels, with one block each and attention on the second."""

    def block(name, inputs=32):
        shapes = layer("in_layers.0", inputs) | layer("in_layers.2", 32, inputs, 3, 3) | layer("emb_layers.1", 64, 128)
        shapes |= layer("out_layers.0", 32) | layer("out_layers.3", 32, 32, 3, 3)
        return inside(name, shapes | (layer("skip_connection", 32, inputs, 1, 1) if inputs != 32 else {}))

    shapes = layer("time_embed.0", 128, 32) | layer("time_embed.2", 128, 128) | layer("input_blocks.0.0", 32, 3, 3, 3)
    for name in (*(f"input_blocks.{n}.0" for n in (1, 2, 3)), "middle_block.0", "middle_block.2", "output_blocks.1.2"):
        shapes |= block(name)
    for index in range(4):
        shapes |= block(f"output_blocks.{index}.0", 64)
    for name in ("input_blocks.3.1", "middle_block.1", "output_blocks.0.1", "output_blocks.1.1"):
        shapes |= inside(name, layer("norm", 32) | layer("qkv", 96, 32, 1) | layer("proj_out", 32, 32, 1))
    weights = drawn(shapes | layer("out.0", 32) | layer("out.2", 6, 32, 3, 3))
    weights["out.2.weight"] /= 30  # A loud random network would amplify rounding at each of forty steps.
    return weights
