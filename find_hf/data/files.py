"""Images that are files of their own. A file is opened for its hash once, and again only after it has changed."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Features, Value
from tqdm import tqdm

from ..sources.items import file_state
from .caching import recall, remember, taking_turns
from .imageset import MAX_HASHED_WHOLE, Row
from .names import printable
from .scratch import spool

# Paths are bytes, since a file name need not be UTF-8.
_LISTING = Features({"path": Value("binary"), "id": Value("string")})
END_BYTES = 4096
_CHUNK = 4096
# A file's hashes, and the state in which they were taken. A size of -1 means that it could not be read.
_NOTE = np.dtype([("state", "<u8", 3), ("size", "<i8"), ("end", "S32"), ("whole", "S32")])


class FileStore:
    def __init__(self, entries: Iterable[Row]) -> None:
        self.listing = spool(entries, _LISTING)

    def read(self, positions: np.ndarray) -> Iterator[Row]:
        for name, id in zip(self._column("path", positions), self.ids(positions), strict=True):
            path = os.fsdecode(name)
            # Arrow cannot hold such a name as text, so the file travels as bytes.
            unspellable = printable(path) != path and os.path.isfile(path)
            image = {"bytes": Path(path).read_bytes(), "path": None} if unspellable else {"bytes": None, "path": path}
            yield {"image": image, "id": id}

    def ids(self, positions: np.ndarray) -> Iterator[str]:
        return self._column("id", positions)

    def addresses(self, positions: np.ndarray) -> Iterator[str]:
        return map(os.fsdecode, self._column("path", positions))

    def describe(self, positions: np.ndarray) -> Iterator[str]:
        whole = len(positions) <= MAX_HASHED_WHOLE
        for id, size, digest in zip(self.ids(positions), *self._hashes(positions, whole), strict=True):
            text = digest.ljust(32, b"\0").hex()
            yield f"{id} unreadable" if size < 0 else f"{id} {text}" if whole else f"{id} {size} {text}"

    def contents(self, positions: np.ndarray, whole: bool) -> np.ndarray:
        return self.hashes(positions, whole)

    def sizes(self, positions: np.ndarray) -> np.ndarray:
        states = map(file_state, self._column("path", positions))
        return np.fromiter((state[0] for state in states), np.int64, len(positions))

    def hashes(self, positions: np.ndarray, whole: bool) -> np.ndarray:
        sizes, digests = self._hashes(positions, whole)
        if not whole:
            digests.view("<i8")[::4] ^= sizes.clip(0)
        return digests

    def shuffle(self, positions: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(positions))

    def download_size(self, positions: np.ndarray) -> int:
        return 0

    def _column(self, name: str, positions: np.ndarray) -> Iterator[Any]:
        for start in range(0, len(positions), 256):
            yield from self.listing[positions[start : start + 256].tolist()][name]

    def _hashes(self, positions: np.ndarray, whole: bool) -> tuple[np.ndarray, np.ndarray]:
        sizes, digests = np.empty(len(positions), "<i8"), np.empty(len(positions), "S32")
        order = positions.argsort()
        chunks, starts = np.unique(positions[order] // _CHUNK, return_index=True)
        progress = tqdm(chunks.tolist(), "Hashing files", unit_scale=_CHUNK, unit="file", delay=5, leave=False)
        for chunk, members in zip(progress, np.split(order, starts[1:]), strict=False):
            paths = self.listing.data["path"].slice(chunk * _CHUNK, _CHUNK).to_pylist()
            notes = _notes_on(paths, positions[members] % _CHUNK, whole)
            sizes[members], digests[members] = notes["size"], notes["whole" if whole else "end"]
        return sizes, digests


def _notes_on(paths: list[bytes], wanted: np.ndarray, whole: bool) -> np.ndarray:
    key, field = "files 1 " + hashlib.sha256(b"\0".join(paths)).hexdigest(), "whole" if whole else "end"
    states = np.array([file_state(paths[number]) for number in wanted.tolist()], dtype="<u8")
    with taking_turns(key):
        stored = recall(key)
        notes = np.frombuffer(stored, _NOTE).copy() if stored else np.zeros(len(paths), _NOTE)
        notes[wanted[(notes["state"][wanted] != states).any(axis=1)]] = np.zeros((), _NOTE)
        notes["state"][wanted] = states
        missing = wanted[notes[field][wanted] == b""]
        if len(missing):
            with ThreadPoolExecutor(8) as pool:
                found = pool.map(lambda number: _hash(paths[number], whole), missing.tolist())
                notes["size"][missing], notes[field][missing] = zip(*found, strict=True)
            remember(key, notes.tobytes())
    chosen: np.ndarray = notes[wanted]
    return chosen


def _hash(path: bytes, whole: bool) -> tuple[int, bytes]:
    try:
        with open(path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0 if whole else max(size - END_BYTES, 0))
            return size, hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return -1, b""
