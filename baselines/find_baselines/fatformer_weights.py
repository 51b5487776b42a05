"""From the layout of FatFormer's released checkpoint to ours."""

import math
import re
from typing import Any

import torch

from find_hf.storage import Released, Weights, renamed

# The checkpoint holds CLIP's parts a second time under these names.
_COPIES = {
    "^image_encoder": "clip_model.visual",
    "^text_encoder": "clip_model",
    "^logit_scale": "clip_model.logit_scale",
}
_NAMES = {
    # The vocabulary and the Haar filters are not needed, and the prompts are joined below.
    r"token_embedding|dwt_transform|token_prefix|token_suffix": None,
    r"^language_guided_alignment\.ctx": "context",
    r"^language_guided_alignment": "prompt_block",
    r"^(text_guided_interactor|norm\d|linear\d)": r"patch_block.\1",
    r"patch_basaed_enhancer|text_guided_interactor": "attend.attention",
    r"\.norm1": ".attend.norm",
    r"\.norm[23]": ".feed_forward.norm",
    r"\.linear1": ".feed_forward.layers.0",
    r"\.linear2": ".feed_forward.layers.2",
    "first_conv_layer": "bottleneck.0",
    "second_conv_layer": "bottleneck.3",
    "freq_scale": "wavelet_scale",
    "dwt_norm": "norm",
    # In the source, the layers named intra work across bands and those named inter within one.
    "intra_band": "across_bands.attention",
    "norm_intra": "across_bands.norm",
    "inter_band": "within_band.attention",
    "norm_inter": "within_band.norm",
    "^clip_model": "backbone",
}
_ADAPTER = re.compile(r"^backbone\.visual\.transformer\.resblocks\.(\d+)\.forgery_aware_adapter")


def clip_args(released: Released) -> dict[str, Any]:
    """The arguments of `open_clip.CLIP` for the CLIP in a checkpoint. OpenAI's heads are all 64 wide."""

    def layers(tower: str) -> int:
        return sum(name.startswith(tower) and name.endswith(".ln_1.weight") for name in released.weights)

    width, _, patch, _ = released.shape("clip_model.visual.conv1.weight", 4)
    grid = math.isqrt(released.shape("clip_model.visual.positional_embedding", 2)[0] - 1)
    text_width, joint_width = released.shape("clip_model.text_projection", 2)
    if width % 64 or text_width % 64 or joint_width % 12:
        raise released.refusal("its CLIP is not one that the authors' code can run, such as ViT-L/14")
    vision = {"image_size": grid * patch, "patch_size": patch, "width": width, "layers": layers("clip_model.visual")}
    text = {"width": text_width, "heads": text_width // 64, "layers": layers("clip_model.transformer")}
    return {"embed_dim": joint_width, "vision_cfg": vision, "text_cfg": text, "quick_gelu": True}


def our_weights(released: Released) -> Weights:
    weights = {}
    for name, weight in renamed(renamed(released.weights, _COPIES), _NAMES).items():
        ours = _ADAPTER.sub(lambda match: f"adapters.{int(match[1]) + 1}", name)
        weights[ours] = weight.squeeze(-1) if ".bottleneck." in name else weight  # Convolutions of size 1.
    parts = [f"language_guided_alignment.token_{part}" for part in ("prefix", "suffix")]
    if len({released.shape(name, 3)[::2] for name in parts}) == 1:
        # The start token, the word, the full stop and the end token. The rest is padding.
        weights["prompts"] = torch.cat([released.weights[name] for name in parts], dim=1)[:, :4]
    return weights
