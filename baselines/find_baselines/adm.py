"""ADM (Dhariwal and Nichol, 2021), the diffusion model behind DIRE's released weights, as a diffusers U-Net."""

from typing import Any

import torch
from torch import nn

from find_hf.storage import Released, Weights, renamed

from .diffusion import Diffusion

# OpenAI's 256x256_diffusion_uncond.pt and lsun_bedroom.pt, as arguments of `UNet2DModel`.
ADM: dict[str, Any] = {
    "sample_size": 256,
    "out_channels": 6,
    "block_out_channels": [256, 256, 512, 512, 1024, 1024],
    "layers_per_block": 2,
    "down_block_types": ["ResnetDownsampleBlock2D"] * 3 + ["AttnDownBlock2D"] * 3,
    "up_block_types": ["AttnUpBlock2D"] * 3 + ["ResnetUpsampleBlock2D"] * 3,
    "downsample_type": "resnet",
    "upsample_type": "resnet",
    "resnet_time_scale_shift": "scale_shift",
    "attention_head_dim": 64,
    "attn_norm_num_groups": 32,
}
_LAYERS = {
    r"^time_embed\.0": "time_embedding.linear_1",
    r"^time_embed\.2": "time_embedding.linear_2",
    r"^input_blocks\.0\.0": "conv_in",
    r"^middle_block\.0": "mid_block.resnets.0",
    r"^middle_block\.1": "mid_block.attentions.0",
    r"^middle_block\.2": "mid_block.resnets.1",
    r"^out\.0": "conv_norm_out",
    r"^out\.2": "conv_out",
    r"in_layers\.0": "norm1",
    r"in_layers\.2": "conv1",
    r"emb_layers\.1": "time_emb_proj",
    r"out_layers\.0": "norm2",
    r"out_layers\.3": "conv2",
    "skip_connection": "conv_shortcut",
    r"\.norm\.": ".group_norm.",
}


class StoredAdm(nn.Module):
    """ADM inside a detector's own file. Its weights are buffers, so nothing trains them or narrows them to bf16."""

    def __init__(self, unet_args: dict[str, Any]) -> None:
        super().__init__()
        self.unet_args = unet_args
        for name, weight in self._empty_unet().state_dict().items():
            self.register_buffer(name.replace(".", "/"), torch.empty(weight.shape))

    def diffusion(self) -> Diffusion:
        unet = self._empty_unet()
        unet.load_state_dict({name.replace("/", "."): weight for name, weight in self.named_buffers()}, assign=True)
        return Diffusion(unet, (1 - torch.linspace(1e-4, 0.02, 1000, dtype=torch.float64)).cumprod(0))

    def load(self, released: Released) -> None:
        weights = _split_attention(renamed(released.weights, self._block_names() | _LAYERS), self.unet_args)
        released.load_into(self, {name.replace(".", "/"): weight for name, weight in weights.items()})

    def _empty_unet(self) -> Any:
        from diffusers import UNet2DModel  # Here, since it takes seconds to import.

        with torch.device("meta"):
            return UNet2DModel(**self.unet_args)

    def _block_names(self) -> dict[str, str]:
        """OpenAI numbers the steps of each half of the U-Net right through, and diffusers numbers them by level."""
        names, layers = {}, self.unet_args["layers_per_block"]
        for level, up_block in enumerate(self.unet_args["up_block_types"]):
            first, down, up = level * (layers + 1), f"down_blocks.{level}", f"up_blocks.{level}"
            names[rf"^input_blocks\.{first + layers + 1}\.0"] = f"{down}.downsamplers.0"
            names[rf"^output_blocks\.{first + layers}\.{1 + up_block.startswith('Attn')}"] = f"{up}.upsamplers.0"
            for place, part in enumerate(("resnets", "attentions")):
                for layer in range(layers + 1):
                    names.setdefault(rf"^input_blocks\.{first + layer + 1}\.{place}", f"{down}.{part}.{layer}")
                    names.setdefault(rf"^output_blocks\.{first + layer}\.{place}", f"{up}.{part}.{layer}")
        return names


def _split_attention(weights: Weights, unet_args: dict[str, Any]) -> Weights:
    """One convolution makes OpenAI's queries, keys and values, head by head."""
    split, head = {}, unet_args["attention_head_dim"]
    for name, weight in weights.items():
        if ".qkv." in name and len(weight) % (3 * head) == 0:
            for part, values in zip("qkv", weight.squeeze(-1).unflatten(0, (-1, 3, head)).unbind(1), strict=True):
                split[name.replace("qkv", f"to_{part}")] = values.flatten(0, 1)
        elif ".proj_out." in name:
            split[name.replace("proj_out", "to_out.0")] = weight.squeeze(-1)
        else:
            split[name] = weight
    return split
