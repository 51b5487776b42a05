"""Pretrained timm backbones, from safetensors files only, and a new FIND model on top of one."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from PIL import Image
from timm.data import resolve_model_data_config
from timm.models import parse_model_name
from timm.models._hub import load_model_config_from_hf, load_model_config_from_path
from torch import nn

from .errors import UsageError
from .hub import HUB_ERRORS, cached_revisions
from .model.cascade_find import Cascade
from .model.configuration_find import DEFAULT_BACKBONE, FindConfig
from .model.image_processing_find import FindImageProcessor
from .model.modeling_find import FindForImageClassification, vit_depth
from .model.views_find import VIEWS_VERSION
from .recipes.backbone_names import BACKBONES, timm_name

logger = logging.getLogger(__name__)

_INNER_DEPTHS = (6 / 12, 7 / 12, 8 / 12, 9 / 12)
WEIGHT_FILES = ("model.safetensors", "open_clip_model.safetensors")


def build_find(
    backbone: str = DEFAULT_BACKBONE,
    *,
    pretrained: bool = True,
    backbone_args: dict[str, Any] | None = None,
    feature_blocks: list[int] | None = None,
    inner_features: bool = False,
    native_crop: bool = False,
    crop_size: int | None = None,
    crops: int = 1,
    cascade: bool | dict[str, list[int]] = False,
) -> tuple[FindForImageClassification, FindImageProcessor]:
    """A model with an untrained head, and the processor that suits its backbone.

    The options are the keys of a recipe's `[model]`. Where the backbone cannot serve `inner_features`,
    `crop_size` or `cascade=True`, a warning says what is built instead. Named blocks are built or refused.
    """
    network, described = load_backbone(backbone, pretrained, backbone_args)
    data, depth = resolve_model_data_config(network), vit_depth(network)
    args = described["backbone_args"]
    if crop_size and depth and "img_size" not in args:
        patch = network.patch_embed.patch_size[0]
        args["img_size"] = patch * math.ceil(crop_size / patch)
        network.set_input_size((args["img_size"],) * 2)
    any_size = crop_size and not network.pretrained_cfg.get("fixed_input_size")
    size = args.get("img_size", crop_size if any_size else data["input_size"][1:])
    inner = sorted({max(round(share * depth), 1) for share in _INNER_DEPTHS}) if inner_features and depth else None
    height, width = (size, size) if isinstance(size, int) else size
    if crop_size and height != crop_size and "img_size" not in (backbone_args or {}):
        logger.warning("%s takes crops of %d px, so crop_size = %d is not used.", backbone, height, crop_size)

    chosen = cascade if isinstance(cascade, dict) else {}
    stages = Cascade.suiting(network, **chosen) if cascade is not False and crops == 1 and not feature_blocks else None
    if cascade is not False and not stages:
        refusal = f"A cascade needs one of timm's plain ViTs, one crop and no feature_blocks, so {backbone} gets none."
        if chosen:
            raise UsageError(refusal)
        logger.warning("%s Its head is linear, does not stop early and cannot be taught.", refusal)
    elif inner_features and not (stages or inner):
        logger.warning("inner_features needs a ViT with a class token. The head reads the output of %s.", backbone)
    blocks = stages and {key: value for key, value in vars(stages).items() if key != "sizes"}
    config = FindConfig(**described, feature_blocks=None if stages else feature_blocks or inner, cascade=blocks or None)
    processor = FindImageProcessor(
        do_resize=not native_crop,
        size={"shortest_edge": int(min(height, width) / data["crop_pct"])},
        crop_size={"height": height, "width": width},
        resample=Image.Resampling[data["interpolation"].upper()],
        image_mean=data["mean"],
        image_std=data["std"],
        crops=crops,
        whole_view=bool(stages),
        find_picture=bool(stages),
        views_version=VIEWS_VERSION if stages else 1,
    )
    try:
        return FindForImageClassification(config, network), processor
    except ValueError as error:
        raise UsageError(f"{backbone}: {error}") from error


def load_backbone(backbone: str, pretrained: bool, args: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
    """A timm network without its classifier, and the configuration fields that rebuild it offline."""
    name, own_args, timm_config, location = _resolve(backbone)
    args = own_args | (args or {})
    weights, source = find_weights(name, location) if pretrained else (None, None)
    with explaining_failures(args):
        network = create_backbone(name, args, weights, timm_config)
    return network, {"backbone": name, "backbone_args": args, "backbone_source": source}


@contextmanager
def explaining_failures(backbone_args: dict[str, Any] | None) -> Iterator[None]:
    """timm does not check its arguments, so wrong ones end in any kind of error. This makes it a message."""
    try:
        yield
    except (UsageError, OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        if not backbone_args:
            raise
        cause = f"{type(error).__name__}: {error}"[:400]
        raise UsageError(f"The backbone does not work with backbone_args = {backbone_args}. {cause}") from error


def create_backbone(
    name: str, args: dict[str, Any], weights: Path | None, timm_config: dict[str, Any] | None = None
) -> nn.Module:
    overlay = dict(timm_config or {})
    if weights is not None:
        overlay |= {"file": str(weights), "source": None, "custom_load": False}
    args = {"num_classes": 0, **args}
    network = timm.create_model(name, pretrained=bool(weights), pretrained_cfg_overlay=overlay, **args)
    network.pretrained_cfg.pop("file", None)
    return network


def download_weights(repo: str, file: str, revision: str | None = None) -> Path:
    try:
        return Path(hf_hub_download(repo, file, revision=revision))
    except HUB_ERRORS as error:
        raise UsageError(f"Cannot fetch {file} of {repo} from the Hub: {error}") from error


def _resolve(backbone: str) -> tuple[str, dict[str, Any], dict[str, Any], str | Path | None]:
    """A name that timm can build offline, its arguments, its data settings and where its weights are."""
    scheme, name = parse_model_name(timm_name(backbone))
    if scheme:
        load = load_model_config_from_hf if scheme == "hf-hub" else load_model_config_from_path
        try:
            timm_config, architecture, args = load(name)
        except HUB_ERRORS as error:
            raise UsageError(f"Cannot read the backbone {backbone}: {error}") from error
        architecture = _with_quick_gelu(f"{architecture}.{timm_config.get('tag')}").partition(".")[0]
        args = {key: value for key, value in args.items() if key != "num_classes"}
        return architecture, args, timm_config, name if scheme == "hf-hub" else Path(name)
    try:
        known = timm.is_model(name) and (timm.get_pretrained_cfg(name) or True)
    except RuntimeError:
        known = False
    if not known:
        raise UsageError(f"timm has no model {backbone!r}. Short names: {', '.join(BACKBONES)}.")
    name = _with_quick_gelu(name)
    return name, {}, {}, getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)


def _with_quick_gelu(name: str) -> str:
    """CLIP weights trained with QuickGELU load into the plain architecture too, and give wrong features there."""
    variant = name.replace("_clip_", "_clip_quickgelu_")
    return variant if variant in timm.list_pretrained() else name


def find_weights(name: str, location: str | Path | None) -> tuple[Path, dict[str, str] | None]:
    """A safetensors file in a folder, or in a repository together with what fetches that very file again."""
    causes = []
    if isinstance(location, Path):
        for file in WEIGHT_FILES:
            if (location / file).is_file():
                return location / file, None
    elif location:
        repo, _, revision = location.partition("@")
        for file in WEIGHT_FILES:
            try:
                return _with_source(download_weights(repo, file, revision or None), repo)
            except UsageError as error:
                causes.append(error)
        unreachable = any(isinstance(error.__cause__, LocalEntryNotFoundError) for error in causes)
        if unreachable and not revision and (path := _cached_weights(repo)):
            logger.warning("The Hub is out of reach. Using the cached revision %s of %s.", path.parent.name, repo)
            return _with_source(path, repo)
    message = f"Found no safetensors weights for {name}. Choose another --backbone, or pass --no-pretrained."
    raise UsageError("\n".join([message, *map(str, causes[:1])]))


def _with_source(path: Path, repo: str) -> tuple[Path, dict[str, str]]:
    return path, {"repo": repo, "file": path.name, "revision": path.parent.name}


def _cached_weights(repo: str) -> Path | None:
    paths = (revision.snapshot_path / file for revision in cached_revisions(repo) for file in WEIGHT_FILES)
    return next(filter(Path.is_file, paths), None)
