"""A diffusers model as DIRE and LaRE² use it: a noise predictor, in pixel space or behind an autoencoder."""

from dataclasses import dataclass
from typing import Any

import torch


@dataclass
class Diffusion:
    """Not a `torch.nn.Module`, so that a detector neither trains nor saves it."""

    unet: Any
    alphas: torch.Tensor  # The cumulative products, ᾱ.
    prediction: str = "epsilon"
    autoencoder: Any = None
    condition: torch.Tensor | None = None
    pooled_condition: torch.Tensor | None = None  # SDXL's.

    def to(self, device: torch.device, dtype: torch.dtype) -> "Diffusion":
        for network in filter(None, (self.unet, self.autoencoder)):
            torch.nn.Module.to(network.eval().requires_grad_(False), device, dtype)
        if self.condition is not None:
            self.condition = self.condition.to(device, dtype)
        return self

    def predict_noise(self, state: torch.Tensor, timestep: int) -> torch.Tensor:
        condition = () if self.condition is None else (self.condition.expand(len(state), -1, -1),)
        extra = {}
        if self.pooled_condition is not None:
            side = state.shape[-1] * 2 ** (len(self.autoencoder.config.block_out_channels) - 1)
            sizes = state.new_tensor([side, side, 0, 0, side, side]).expand(len(state), -1)
            pooled = self.pooled_condition.to(state.device, self.unet.dtype).expand(len(state), -1)
            extra["added_cond_kwargs"] = {"text_embeds": pooled, "time_ids": sizes}
        # Channels beyond the state's are a learned variance.
        output = self.unet(state.to(self.unet.dtype), timestep, *condition, **extra).sample[:, : state.shape[1]].float()
        alpha = float(self.alphas[timestep])
        if self.prediction == "v_prediction":
            return alpha**0.5 * output + (1 - alpha) ** 0.5 * state
        if self.prediction == "sample":
            return (state - alpha**0.5 * output) / (1 - alpha) ** 0.5
        return output

    def encode(self, images: torch.Tensor, generator: torch.Generator | None = None) -> torch.Tensor:
        """The posterior's mode, or with a generator a sample from it whose noise is the same for each image."""
        if self.autoencoder is None:
            return images
        encoded = self.autoencoder.encode(images.to(self.autoencoder.dtype))
        if not hasattr(encoded, "latent_dist"):
            return self._scale * encoded.latents.float()
        latents = encoded.latent_dist.mean.float()
        if generator is not None:
            noise = torch.randn(latents.shape[1:], generator=generator).to(latents.device)
            latents = latents + encoded.latent_dist.std.float() * noise
        return self._scale * latents

    def decode(self, states: torch.Tensor) -> torch.Tensor:
        if self.autoencoder is not None:
            states = self.autoencoder.decode((states / self._scale).to(self.autoencoder.dtype)).sample.float()
        return states.clamp(-1, 1)

    @property
    def _scale(self) -> float:
        return float(self.autoencoder.config.scaling_factor)
