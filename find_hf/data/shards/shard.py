"""Shards: the archives and tables that a data set is made of."""

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...sources.containers import TABLES, container_kind
from ...sources.items import File
from ..caching import recall, remember
from ..layout import generator_at
from ..names import known_generator, printable

logger = logging.getLogger(__name__)

_HASHED_BYTES = 2**22


@dataclass(frozen=True)
class Shard:
    name: str
    kind: str
    generator: str  # For rows that name none.
    version: str  # The Hub's commit, or a hash of a local file. Stored revisions depend on it.
    content: str  # Changes when the file does, whatever its name.
    file: File

    def whole(self) -> str:
        """Its path on this machine. One on the Hub is downloaded."""
        return self.file.hub.download() if self.file.hub else self.file.name


def shards_among(names: Sequence[str]) -> list[str]:
    """The tables, or else the archives. Beside tables, archives usually hold the same images again."""
    kinds = {name: kind for name in names if (kind := container_kind(name))}
    tables = [name for name, kind in kinds.items() if kind in TABLES]
    if tables and (archives := [name for name, kind in kinds.items() if kind not in TABLES]):
        logger.warning("Left out, as they lie beside Parquet or Arrow files: %d archives.", len(archives))
    return tables or list(kinds)


def local_shard(path: Path, kind: str, given: Path) -> Shard:
    """`given` is what the user named: this file, or a folder above it."""
    root, file = (given.parent, File.local(str(path))) if path == given else (given, File.local(str(path), str(given)))
    name, version = printable(path.relative_to(root).as_posix()), _version(file)
    return Shard(name, kind, known_generator(name.split("/")[:-1]) or generator_at(root.parts), version, version, file)


def _version(file: File) -> str:
    """Size and both ends of the file: a shard is too large to read whole."""
    if known := recall(key := f"shard version {printable(file.name)} {file.state}"):
        return known.decode()
    with open(file.name, "rb") as stream:
        digest = hashlib.sha256(stream.read(_HASHED_BYTES))
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(size - _HASHED_BYTES, 0))
        digest.update(stream.read())
    remember(key, (version := f"{size} {digest.hexdigest()}").encode())
    return version
