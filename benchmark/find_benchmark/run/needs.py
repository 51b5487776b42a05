"""What a detector needs, judged from its configuration or a recipe's `[model]` table: downloads, and arithmetic."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from find_baselines.diffusion_files import DIFFUSION_FILES, RANDOM_SD15
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.utils import disable_progress_bars
from torch.utils.flop_counter import FlopCounterMode

from find_hf.backbones import WEIGHT_FILES
from find_hf.hub import NOT_FETCHED, cached_revisions
from find_hf.methods import get_method
from find_hf.recipes import timm_name
from find_hf.storage import (
    CONFIG_FILE,
    HEAD_FILE,
    MODEL_FILES,
    RELEASED,
    find_release,
    folder_of,
    read_config,
    resolve_model,
)

# Operations for one image, as `find-bench speed` counts them in benchmark/results/speed/table2.json.
VIT_OPERATIONS = 35.1e9
# Through Stable Diffusion 1.5, for each of DIRE's steps and for each of LaRE²'s noises.
RECONSTRUCTION_OPERATIONS = {"steps": 8107e9 / 20, "noises": 1005e9 / 4}


class Download(NamedTuple):
    """Files of a Hub repository, which is named `OWNER/NAME[@REVISION]`. With `first`, only the first that it has.

    Without `patterns`, it stands for an author's release that has not been fetched yet.
    """

    repo: str
    patterns: tuple[str, ...]
    first: bool = False


def finished_model(model: str) -> tuple[dict[str, Any], list[Download]]:
    """Its configuration, or none if that is out of reach, and what loading it fetches."""
    config, downloads, is_head = {}, [], False
    if model.startswith(RELEASED):
        method, release = find_release(model.removeprefix(RELEASED))
        if not folder_of(release).is_dir():
            settings = get_method(method).options().model_dump() | {"pretrained": release.lacks_backbone}
            return settings, [Download(release.repo, ()), *training_downloads(settings, ())]
    if _is_on_hub(model):
        repo, _, revision = model.partition("@")
        downloads.append(Download(model, MODEL_FILES))
        with suppress(*NOT_FETCHED):
            config = read_config(Path(hf_hub_download(repo, CONFIG_FILE, revision=revision or None)).parent)
            is_head = HEAD_FILE in _sizes(downloads[0])
    else:
        stored = resolve_model(model)
        config, is_head = stored.config, stored.is_head
    if is_head and (source := config.get("backbone_source")):
        downloads.append(Download(f"{source['repo']}@{source['revision']}", (source["file"],)))
    return config, [*downloads, *_reconstruction_model(config)]


def training_downloads(settings: Mapping[str, Any], twins: Sequence[str]) -> Iterator[Download]:
    if settings.get("pretrained") and (backbone := timm_name(settings.get("backbone", ""))):
        known = timm.get_pretrained_cfg(backbone) if backbone in timm.list_pretrained() else None
        if known and known.hf_hub_id:
            yield Download(known.hf_hub_id, WEIGHT_FILES, first=True)
        elif backbone.startswith("hf-hub:"):
            yield Download(backbone.removeprefix("hf-hub:"), WEIGHT_FILES, first=True)
    for name in filter(_is_on_hub, twins):
        yield Download(name, (CONFIG_FILE, "diffusion_pytorch_model.safetensors"))
    yield from _reconstruction_model(settings)


def missing_bytes(download: Download) -> int | None:
    """What the cache lacks of it. None if it is not cached and the Hub does not say."""
    if not download.patterns:
        return None
    try:
        sizes = _sizes(download)
    except NOT_FETCHED:
        return 0 if cached_revisions(download.repo.partition("@")[0]) else None
    if download.first:
        return next((sizes[name] for name in download.patterns if name in sizes), None)
    return sum(sizes.values())


def network_cost(settings: Mapping[str, Any]) -> float:
    """As a multiple of a ViT-B/16's. Never less, since reading the files then takes most of the time."""
    return max(_operations(timm_name(str(settings.get("backbone")))) / VIT_OPERATIONS, 1)


def reconstruction_cost(settings: Mapping[str, Any]) -> float:
    """Of one image, as a multiple of a ViT-B/16's."""
    if not settings.get("reconstruction_model"):
        return 0
    return float(sum(settings.get(key, 0) * each for key, each in RECONSTRUCTION_OPERATIONS.items()) / VIT_OPERATIONS)


def _reconstruction_model(settings: Mapping[str, Any]) -> Iterator[Download]:
    if _is_on_hub(name := settings.get("reconstruction_model") or RANDOM_SD15):
        revision = settings.get("reconstruction_revision")
        yield Download(f"{name}@{revision}" if revision else name, tuple(DIFFUSION_FILES))


def _is_on_hub(name: str) -> bool:
    return "/" in name and not Path(name).expanduser().exists()


def _sizes(download: Download) -> dict[str, int]:
    repo, _, revision = download.repo.partition("@")
    with disable_progress_bars():
        files = snapshot_download(repo, revision=revision or None, allow_patterns=[*download.patterns], dry_run=True)
    return {file.filename: (file.file_size or 0) * file.will_download for file in files}


@cache
def _operations(backbone: str) -> int:
    """Counted on a network without weights. 0 for one that timm cannot build offline."""
    if ":" in backbone or not timm.is_model(backbone):
        return 0
    with suppress(RuntimeError), torch.device("meta"):
        network = timm.create_model(backbone).eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, *network.pretrained_cfg["input_size"]))
        return counter.get_total_flops()
    return 0
