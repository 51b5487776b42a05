"""Finding and loading a reconstruction model, from safetensors files only."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from transformers import AutoTokenizer, CLIPTextModel, CLIPTextModelWithProjection

from find_hf.errors import UsageError
from find_hf.hub import NOT_FETCHED, cached_revisions
from find_hf.seeding import seeded

from .diffusion import Diffusion

SD15 = "stable-diffusion-v1-5/stable-diffusion-v1-5"
# SD 1.5's architecture with random weights, for timing where its own cannot be had.
RANDOM_SD15 = "random-sd15"
_LOCAL_SAFETENSORS = {"use_safetensors": True, "local_files_only": True}
_WEIGHTS = "diffusion_pytorch_model.safetensors"
DIFFUSION_FILES = [
    *("model_index.json", "config.json", "scheduler_config.json", _WEIGHTS),
    *(f"{part}/{file}" for part in ("unet", "vae", "vqvae") for file in ("config.json", _WEIGHTS)),
    *("unet/diffusion_pytorch_model-*-of-*.safetensors", f"unet/{_WEIGHTS}.index.json"),
    *("scheduler/scheduler_config.json", "text_encoder*/config.json", "text_encoder*/model.safetensors"),
    *("tokenizer*/*.json", "tokenizer*/*.txt"),
]


def locate(name: str, revision: str | None = None) -> tuple[Path | None, str]:
    """A model's folder and revision: the Hub's commit, or a hash of a local folder's files."""
    if name == RANDOM_SD15:
        return None, "random"
    if Path(name).is_dir():
        digest = hashlib.sha256()
        for path in sorted(path for pattern in DIFFUSION_FILES for path in Path(name).glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        if revision not in (None, digest.hexdigest()):
            raise UsageError(f"The reconstruction model in {name} has changed since this detector was trained.")
        return Path(name), digest.hexdigest()
    repo, _, named = name.partition("@")
    revision = revision or named or None
    try:
        folder = Path(snapshot_download(repo, revision=revision, allow_patterns=DIFFUSION_FILES))
    except NOT_FETCHED as error:
        for cached in cached_revisions(repo) if isinstance(error, LocalEntryNotFoundError) else ():
            if revision in (None, cached.commit_hash, *cached.refs):
                return cached.snapshot_path, cached.commit_hash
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
        kind = getattr(diffusers, _unet_config(folder)["_class_name"])
        schedule = json.loads((_part(folder, "scheduler") / "scheduler_config.json").read_bytes())
        if "beta_schedule" not in schedule:
            raise ValueError("its scheduler has no β schedule, which DDIM needs")
        betas = {key: value for key, value in schedule.items() if "beta" in key or key == "num_train_timesteps"}
        model = Diffusion(
            kind.from_pretrained(_part(folder, "unet"), **_LOCAL_SAFETENSORS),
            diffusers.DDIMScheduler.from_config(betas).alphas_cumprod,
            schedule.get("prediction_type", "epsilon"),
        )
        for part, autoencoder in (("vae", diffusers.AutoencoderKL), ("vqvae", diffusers.VQModel)):
            if (folder / part).is_dir():
                model.autoencoder = autoencoder.from_pretrained(folder / part, **_LOCAL_SAFETENSORS)
        if (folder / "text_encoder_2").is_dir():
            first = _encode_prompt(folder, "", CLIPTextModel, prompt)
            second = _encode_prompt(folder, "_2", CLIPTextModelWithProjection, prompt)
            model.condition = torch.cat([first.hidden_states[-2], second.hidden_states[-2]], dim=-1)
            model.pooled_condition = second.text_embeds
        elif kind is diffusers.UNet2DConditionModel:
            model.condition = _encode_prompt(folder, "", CLIPTextModel, prompt).last_hidden_state
        return model


@torch.no_grad()
def _encode_prompt(folder: Path, suffix: str, kind: Any, prompt: str) -> Any:
    encoder, report = kind.from_pretrained(
        folder / f"text_encoder{suffix}", dtype="float32", output_loading_info=True, **_LOCAL_SAFETENSORS
    )
    if report["missing_keys"]:
        raise ValueError("its text encoder is not CLIP's, or lacks weights")
    tokenizer = AutoTokenizer.from_pretrained(folder / f"tokenizer{suffix}", trust_remote_code=False)
    length = encoder.config.max_position_embeddings
    tokens = tokenizer(prompt, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
    return encoder(tokens.input_ids, output_hidden_states=True)


def _random_sd15() -> Diffusion:
    import diffusers

    with seeded(0):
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
    extra = any(config.get(key) for key in ("num_class_embeds", "class_embed_type", "encoder_hid_dim"))
    if config.get("_class_name") not in ("UNet2DModel", "UNet2DConditionModel") or extra:
        raise ValueError("it is not a U-Net that is unconditional or conditioned on CLIP's text encoders")
    return config


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, NotImplementedError) as error:
        raise UsageError(f"{name} cannot serve as a reconstruction model: {error}") from error
