"""DIRE (Wang et al., 2023): a ResNet-50 on the difference between an image and its diffusion reconstruction."""

import logging
from typing import Annotated, Any

import torch
from pydantic import Field
from torch.nn import functional as F
from torchvision.transforms import v2

from find_hf.storage import Released, renamed

from .adm import ADM, StoredAdm
from .base import BaselineModel, feature_width, one_logit, register
from .cnnspot import RESNET_NAMES
from .diffusion import Diffusion
from .processing import IMAGENET, SIGNED, BaselineImageProcessor, before_crop, square_view
from .reconstruction import ReconstructionConfig, ReconstructionModel, ReconstructionOptions

logger = logging.getLogger(__name__)


def ddim_step(state: torch.Tensor, noise: torch.Tensor, source: float, target: float, clip: bool) -> torch.Tensor:
    """One deterministic step, up or down, between two values of ᾱ. The noise follows the clipped estimate."""
    clean = (state - (1 - source) ** 0.5 * noise) / source**0.5
    if clip:
        clean = clean.clamp(-1, 1)
        noise = (state - source**0.5 * clean) / (1 - source) ** 0.5
    return target**0.5 * clean + (1 - target) ** 0.5 * noise


def reconstruct(diffusion: Diffusion, images: torch.Tensor, steps: int) -> torch.Tensor:
    """Invert to pure noise and come back, in `steps` steps each way over the whole schedule.

    Written out, since diffusers' inverse scheduler conditions on the target level and stops short of pure noise.
    """
    grid = [step * len(diffusion.alphas) // steps for step in range(steps)]
    levels = [float(diffusion.alphas[timestep]) for timestep in grid]
    up = zip(grid, levels, [*levels[1:], 0.0], strict=True)
    down = reversed(list(zip(grid, levels, [1.0, *levels[:-1]], strict=True)))
    state, clip = diffusion.encode(images), diffusion.autoencoder is None  # Latents exceed ±1.
    for timestep, source, target in [*up, *down]:
        state = ddim_step(state, diffusion.predict_noise(state, timestep), source, target, clip)
    return diffusion.decode(state)


class DireConfig(ReconstructionConfig):
    """With `adm`, the arguments of a U-Net, the reconstruction model is stored in the detector's own weights."""

    model_type = "dire"
    steps: int = 20
    image_size: int = 224
    adm: dict[str, Any] | None = None


class DireForImageClassification(ReconstructionModel):
    config_class = DireConfig
    map_settings = ("steps",)

    def assemble(self) -> None:
        self.head = one_logit(feature_width(self.backbone))
        self.adm = StoredAdm(self.config.adm) if self.config.adm else None

    def load_diffusion(self) -> Diffusion:
        return self.adm.diffusion() if self.adm else super().load_diffusion()

    def reconstruction_input(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return (127.5 * (pixel_values.float() + 1)).round().clamp(0, 255).byte()

    def compute_maps(self, diffusion: Diffusion, images: torch.Tensor) -> torch.Tensor:
        """Truncated to 8 bits, as in the source."""
        return (127.5 * (images - reconstruct(diffusion, images, self.config.steps)).abs()).clamp(0, 255).byte()

    def classify_maps(self, maps: torch.Tensor) -> torch.Tensor:
        side = self.config.image_size
        maps = F.interpolate(maps / 255, before_crop(side), mode="bilinear", antialias=True)
        # The crop and flip come after the map, so that each image has one map to cache.
        view = v2.Compose([v2.RandomCrop(side), v2.RandomHorizontalFlip()]) if self.training else v2.CenterCrop(side)
        maps = v2.functional.normalize(torch.stack([view(one) for one in maps]), *IMAGENET.values())
        return self.head(self.backbone(maps))

    def classify(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.classify_maps(self.error_maps(pixel_values))


class Options(ReconstructionOptions):
    backbone: str = "resnet50.tv_in1k"
    steps: Annotated[int, Field(ge=1, le=1000)] = 20


def build(options: Options) -> tuple[BaselineModel, BaselineImageProcessor]:
    reconstruction = options.reconstruction_fields(before_crop(options.image_size))
    backbone, fields = options.load()
    config = DireConfig(**fields, **reconstruction, steps=options.steps, image_size=options.image_size)
    model = DireForImageClassification(config, backbone)
    model.keeps_training_maps = options.cache
    side = config.reconstruction_size
    return model, square_view(side, do_resize=True, size={"shortest_edge": side}, **SIGNED)


def convert(released: Released) -> tuple[BaselineModel, BaselineImageProcessor]:
    if released.reconstruction_model is None:
        raise released.refusal(
            "DIRE's weights read the error maps of OpenAI's ADM and of no other model. Pass --reconstruction-model "
            "with the file that made their training maps: 256x256_diffusion_uncond.pt or lsun_bedroom.pt"
        )
    adm, side = Released(released.reconstruction_model), ADM["sample_size"]
    backbone, fields = Options(pretrained=False).load()
    named = {"reconstruction_model": adm.path.name, "reconstruction_revision": adm.sha256}
    config = DireConfig(**fields, **named, reconstruction_size=side, state_channels=3, adm=ADM)
    model: Any = DireForImageClassification(config, backbone)
    model.adm.load(adm)
    released.load_into(model, model.adm.state_dict(prefix="adm.") | renamed(released.weights, RESNET_NAMES))
    logger.warning(
        "These are the authors' scores for PNG files. Their script also compresses the map of a JPEG file, which gives "
        "its format away, and their weights rely on that. Without it they are reported to flag most real images."
    )
    return model, square_view(side, halving=True, **SIGNED)


METHOD = register(DireForImageClassification, Options, build, convert)
