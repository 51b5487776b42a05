"""Error maps and class tokens on disk, lossless and keyed by the pixels and settings that they came from."""

import hashlib
import json
import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import torch
from huggingface_hub import cached_assets_path
from safetensors.torch import load, save

from find_hf.disk import FileCache
from find_hf.errors import UsageError

# Room for DIRE's maps of one training subset of GenImage, or of all its test images on three tracks.
_DEFAULT_GIGABYTES = 64


class MapCache:
    """A file's name and format never reach it: the same pixels share an entry, and all entries have one format.

    Each use has its own folder and limit, so that a training never pushes out the test maps that the next model needs.
    """

    def __init__(self, use: Literal["train", "test"]) -> None:
        gigabytes = os.environ.get("FIND_HF_MAP_CACHE_GB") or _DEFAULT_GIGABYTES
        try:
            limit = int(float(gigabytes) * 1e9)
        except (ValueError, OverflowError):
            raise UsageError(f"FIND_HF_MAP_CACHE_GB must be a number of gigabytes, not {gigabytes!r}.") from None
        self.files = FileCache(cached_assets_path("find-hf", "error-maps", use), limit)

    def get(self, settings: Mapping[str, Any], pixels: torch.Tensor) -> torch.Tensor | None:
        stored = self.files.get(_key(settings, pixels))
        return None if stored is None else load(zlib.decompress(stored))["map"]

    def put(self, settings: Mapping[str, Any], pixels: torch.Tensor, error_map: torch.Tensor) -> None:
        with suppress(OSError):  # On a full disk the map is simply computed again.
            self.files.put(_key(settings, pixels), zlib.compress(save({"map": error_map.cpu().contiguous()})))


def _key(settings: Mapping[str, Any], pixels: torch.Tensor) -> str:
    digest = hashlib.sha256(pixels.cpu().numpy().tobytes()).hexdigest()
    return json.dumps([settings, pixels.shape, digest], sort_keys=True)
