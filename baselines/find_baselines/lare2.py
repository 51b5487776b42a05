"""LaRE² (Luo et al., 2024): CLIP RN50's features, refined by the error of one denoising step."""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import nn
from torch.nn import functional as F
from torchvision.transforms import v2

from find_hf.errors import UsageError

from .base import BaselineModel, feature_width, register
from .diffusion import Diffusion
from .processing import IMAGENET, BaselineImageProcessor, before_crop, square_view
from .reconstruction import ReconstructionConfig, ReconstructionModel, ReconstructionOptions
from .univfd import projection_args

_HEADS, _HEAD_WIDTH = 8, 64


def noise_error(diffusion: Diffusion, images: torch.Tensor, timestep: int, noises: int) -> torch.Tensor:
    """The squared error of the predicted noise, averaged over several draws.

    Every image gets the same draws, so that its map depends on neither its batch nor the run.
    """
    generator = torch.Generator().manual_seed(0)
    state, alpha = diffusion.encode(images, generator), float(diffusion.alphas[timestep])
    draws = torch.randn((noises, *state.shape[1:]), generator=generator).to(state.device)
    noised = alpha**0.5 * state[:, None] + (1 - alpha) ** 0.5 * draws
    predicted = diffusion.predict_noise(noised.flatten(0, 1), timestep).unflatten(0, (-1, noises))
    return (draws - predicted).square().mean(1)


class SpatialRefinement(nn.Module):
    """Attention pooling of a feature map, with the error map added to each head's scores."""

    def __init__(self, width: int, positions: int, map_channels: int) -> None:
        super().__init__()
        self.to_bias = nn.Conv2d(map_channels, _HEADS, 1)
        self.positions = nn.Parameter(torch.randn(positions + 1, width) / width**0.5)
        self.query, self.key, self.value = (nn.Linear(width, _HEADS * _HEAD_WIDTH) for _ in range(3))
        self.output = nn.Linear(_HEADS * _HEAD_WIDTH, width)
        for layer in (self.query, self.key, self.value, self.output):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.dropout, self.norm = nn.Dropout(0.1), nn.LayerNorm(width)

    def forward(self, features: torch.Tensor, maps: torch.Tensor) -> torch.Tensor:
        tokens = _mean_first(features).transpose(1, 2) + self.positions
        bias = _mean_first(self.to_bias(average_to(maps, *features.shape[2:])))
        query, key, value = (
            projected.unflatten(-1, (_HEADS, _HEAD_WIDTH)).transpose(1, 2)
            for projected in (self.query(tokens[:, :1]), self.key(tokens), self.value(tokens))
        )
        attention = (query @ key.transpose(2, 3) / _HEAD_WIDTH**0.5 + bias[:, :, None]).softmax(-1)
        pooled = (self.dropout(attention) @ value).flatten(1)
        return self.norm(tokens[:, 0] + self.dropout(self.output(pooled)))


def average_to(maps: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """`adaptive_avg_pool2d` as two products, since MPS has it only for sizes that divide, and 14 does not divide 32."""
    rows, columns = (
        F.adaptive_avg_pool1d(torch.eye(have, device="cpu"), want).to(maps)
        for have, want in zip(maps.shape[2:], (height, width), strict=True)
    )
    return rows.T @ maps @ columns


def _mean_first(grid: torch.Tensor) -> torch.Tensor:
    flat = grid.flatten(2)
    return torch.cat([flat.mean(2, keepdim=True), flat], dim=2)


class Lare2Config(ReconstructionConfig):
    model_type = "lare2"
    timestep: int = 200
    noises: int = 4
    image_size: int = 224


class Lare2ForImageClassification(ReconstructionModel):
    """Its input is one sheet: the whole image squashed, for the map, above a native crop, for the features."""

    config_class = Lare2Config
    map_settings = ("timestep", "noises")

    def assemble(self) -> None:
        info, channels = self.backbone.feature_info, self.config.state_channels
        if len(info) < 2 or info[-2]["reduction"] == info[-1]["reduction"]:
            raise UsageError("lare2 needs a convolutional backbone with stages, such as clip-rn50.")
        width, side = info[-2]["num_chs"], -(-self.config.image_size // info[-2]["reduction"])
        self.spatial = SpatialRefinement(width, side**2, channels)
        self.channel_gate = nn.Sequential(
            nn.Linear(channels, 128, bias=False), nn.ReLU(), nn.Linear(128, width, bias=False), nn.Sigmoid()
        )
        self.head = nn.Linear(feature_width(self.backbone) + 2 * width, 2)

    def reconstruction_input(self, pixel_values: torch.Tensor) -> torch.Tensor:
        mean, std = (pixel_values.new_tensor(values, dtype=torch.float32).view(3, 1, 1) for values in IMAGENET.values())
        pixels = (255 * (pixel_values[:, :, : pixel_values.shape[3]] * std + mean)).round()
        pixels = F.interpolate(pixels, self.config.reconstruction_size, mode="bicubic", antialias=True)
        return pixels.round().clamp(0, 255).byte()

    def compute_maps(self, diffusion: Diffusion, images: torch.Tensor) -> torch.Tensor:
        return noise_error(diffusion, images, self.config.timestep, self.config.noises)

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        maps = self.error_maps(pixel_values)
        crops = v2.functional.center_crop(pixel_values[:, :, pixel_values.shape[3] :], [self.config.image_size])
        last, stages = self.backbone.forward_intermediates(crops, indices=2)
        features = stages[0]
        by_channel = features.mean((2, 3)) * self.channel_gate(maps.mean((2, 3)))
        return self.head(torch.cat([self.backbone.forward_head(last), self.spatial(features, maps), by_channel], dim=1))


class Options(ReconstructionOptions):
    backbone: str = "clip-rn50"
    prompt: str = "a photo"
    timestep: Annotated[int, Field(ge=0, lt=1000)] = 200
    noises: PositiveInt = 4


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    side = options.image_size
    reconstruction = options.reconstruction_fields(before_crop(side))
    backbone, fields = options.load(**projection_args(options.backbone))
    settings = options.model_dump(include={"prompt", "timestep", "noises", "image_size"})
    model = Lare2ForImageClassification(Lare2Config(**fields, **reconstruction, **settings), backbone)
    model.keeps_training_maps = options.cache
    return model, square_view(side, padding="reflect", overview=before_crop(side), **IMAGENET)


METHOD = register(Lare2ForImageClassification, Options, build)
