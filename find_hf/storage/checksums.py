"""Checksums for converted models, which would load when damaged, and score wrong."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import xxhash


def checksums(files: Iterable[Path]) -> list[tuple[str, str]]:
    return [(path.name, _checksum(path)) for path in files]


def match(folder: Path, listed: Iterable[Sequence[str]]) -> bool:
    return all((folder / name).is_file() and _checksum(folder / name) == value for name, value in listed)


def _checksum(path: Path) -> str:
    """XXH3 keeps up with memory, where SHA-256 would slow down every start."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
