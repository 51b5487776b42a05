"""A diffusers model as DIRE and LaRE² use it: a noise predictor, in pixel space or behind an autoencoder."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from transformers import AutoTokenizer, CLIPTextModel

from find_hf.errors import UsageError
from find_hf.hub import HUB_ERRORS

SD15 = "stable-diffusion-v1-5/stable-diffusion-v1-5"
# SD 1.5's architecture with random weights, for timing where its own cannot be had.
RANDOM_SD15 = "random-sd15"
_NOT_FETCHED: tuple[type[Exception], ...] = (HFValidationError, *HUB_ERRORS)
_WEIGHTS = "diffusion_pytorch_model.safetensors"
_FILES = [
    *("model_index.json", "config.json", "scheduler_config.json", _WEIGHTS),
    *(f"{part}/{file}" for part in ("unet", "vae", "vqvae") for file in ("config.json", _WEIGHTS)),
    *("scheduler/scheduler_config.json", "text_encoder/config.json", "text_encoder/model.safetensors"),
    *("tokenizer/*.json", "tokenizer/*.txt"),
]


@dataclass
class Diffusion:
    """Not a `torch.nn.Module`, so that a detector neither trains nor saves it."""

    unet: Any
    alphas: torch.Tensor  # The cumulative products, ᾱ.
    prediction: str = "epsilon"
    autoencoder: Any = None
    condition: torch.Tensor | None = None

    def to(self, device: torch.device, dtype: torch.dtype) -> "Diffusion":
        for network in filter(None, (self.unet, self.autoencoder)):
            torch.nn.Module.to(network.eval().requires_grad_(False), device, dtype)
        if self.condition is not None:
            self.condition = self.condition.to(device, dtype)
        return self

    def predict_noise(self, state: torch.Tensor, timestep: int) -> torch.Tensor:
        condition = () if self.condition is None else (self.condition.expand(len(state), -1, -1),)
        # Channels beyond the state's are a learned variance.
        output = self.unet(state.to(self.unet.dtype), timestep, *condition).sample[:, : state.shape[1]].float()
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


def locate(name: str, revision: str | None = None) -> tuple[Path | None, str]:
    """A model's folder and revision: the Hub's commit, or a hash of a local folder's files."""
    if name == RANDOM_SD15:
        return None, "random"
    if Path(name).is_dir():
        digest = hashlib.sha256()
        for path in sorted(path for pattern in _FILES for path in Path(name).glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        if revision not in (None, digest.hexdigest()):
            raise UsageError(f"The reconstruction model in {name} has changed since this detector was trained.")
        return Path(name), digest.hexdigest()
    repo, _, named = name.partition("@")
    try:
        folder = Path(snapshot_download(repo, revision=revision or named or None, allow_patterns=_FILES))
    except _NOT_FETCHED as error:
        raise UsageError(
            f"The reconstruction model {name} is not a folder and cannot be fetched from the Hub. "
            f"To train with another, pass --reconstruction-model.\n{error}"
        ) from error
    return folder, folder.name


def read_shape(folder: Path | None, name: str) -> tuple[int, int | None]:
    """The channels of the model's state, and its image size if it works on pixels."""
    if folder is None:
        return 4, None
    with _explained(name):
        config = _unet_config(folder)
        latent = (folder / "vae").is_dir() or (folder / "vqvae").is_dir()
        return config["in_channels"], None if latent else int(config["sample_size"])


def load_diffusion(name: str, revision: str | None, prompt: str) -> Diffusion:
    import diffusers  # Here, since it takes seconds to import.

    folder, _ = locate(name, revision)
    if folder is None:
        return _random_sd15()
    with _explained(name):
        options = {"use_safetensors": True, "local_files_only": True}
        kind = getattr(diffusers, _unet_config(folder)["_class_name"])
        schedule = json.loads((_part(folder, "scheduler") / "scheduler_config.json").read_bytes())
        keys = (
            "num_train_timesteps",
            "beta_start",
            "beta_end",
            "beta_schedule",
            "trained_betas",
            "rescale_betas_zero_snr",
        )
        alphas = diffusers.DDIMScheduler(**{key: schedule[key] for key in keys if key in schedule}).alphas_cumprod
        model = Diffusion(
            kind.from_pretrained(_part(folder, "unet"), **options), alphas, schedule.get("prediction_type", "epsilon")
        )
        for part, autoencoder in (("vae", diffusers.AutoencoderKL), ("vqvae", diffusers.VQModel)):
            if (folder / part).is_dir():
                model.autoencoder = autoencoder.from_pretrained(folder / part, **options)
        if kind is diffusers.UNet2DConditionModel:
            encoder = CLIPTextModel.from_pretrained(folder / "text_encoder", dtype="float32", **options)
            length = encoder.config.max_position_embeddings
            tokenizer = AutoTokenizer.from_pretrained(folder / "tokenizer", trust_remote_code=False)
            tokens = tokenizer(prompt, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
            model.condition = encoder(tokens.input_ids).last_hidden_state.detach()
        return model


def _random_sd15() -> Diffusion:
    import diffusers

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
        return Diffusion(
            diffusers.UNet2DConditionModel(sample_size=64, cross_attention_dim=768),
            diffusers.DDIMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear").alphas_cumprod,
            autoencoder=diffusers.AutoencoderKL(block_out_channels=(128, 256, 512, 512), layers_per_block=2, **blocks),
            condition=torch.randn(1, 77, 768),
        )


def _part(folder: Path, name: str) -> Path:
    """The oldest pipelines keep their U-Net and scheduler at the top."""
    return folder / name if (folder / name).is_dir() else folder


def _unet_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((_part(folder, "unet") / "config.json").read_bytes())
    extra = config.get("addition_embed_type") or config.get("num_class_embeds") or config.get("class_embed_type")
    if config.get("_class_name") not in ("UNet2DModel", "UNet2DConditionModel") or extra:
        raise ValueError("it is not a U-Net that is unconditional or conditioned on one text encoder")
    return config


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, NotImplementedError) as error:
        raise UsageError(f"{name} cannot serve as a reconstruction model: {error}") from error
