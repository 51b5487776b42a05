"""Error maps on disk, lossless and keyed by the pixels and settings that they came from."""

import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch


class MapCache:
    """A file's name and format never reach it: the same pixels share an entry, and all entries have one format."""

    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        self.folder = folder / hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]

    def get(self, pixels: torch.Tensor) -> torch.Tensor | None:
        try:
            with np.load(self._path(pixels), allow_pickle=False) as entry:
                return torch.from_numpy(entry["map"])
        except (OSError, ValueError, EOFError, BadZipFile):  # Missing or damaged, it is computed again.
            return None

    def put(self, pixels: torch.Tensor, error_map: torch.Tensor) -> None:
        path = self._path(pixels)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}.npz")  # Its own name, since processes share the cache.
        np.savez_compressed(partial, map=error_map.cpu().numpy())
        os.replace(partial, path)

    def _path(self, pixels: torch.Tensor) -> Path:
        key = hashlib.sha256(str(tuple(pixels.shape)).encode() + pixels.cpu().numpy().tobytes()).hexdigest()
        return self.folder / key[:2] / f"{key[2:]}.npz"
