"""Shards that can only be read from start to end. Their images are copied, once, into one file in the cache."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...disk.atomic import replacing
from ...errors import ImageError, UsageError
from ...images.inputs import faults_of_the_file
from ...sources.containers import open_container
from ..caching import cache_folder, taking_turns
from ..names import printable
from .shard import Shard


def unpack(shard: Shard, index: pa.Table) -> tuple[Path, np.ndarray]:
    """The file, and where each row's image starts in it."""
    members, sizes = index["member"].to_pylist(), index["size"].to_numpy()
    starts = sizes.cumsum() - sizes
    name = hashlib.sha256(repr((shard.content, shard.file.state, members)).encode()).hexdigest()[:32]
    # A shard that has changed takes the place of its old copy.
    folder = (
        cache_folder() / "unpacked" / hashlib.sha256(repr((shard.file.name, members[:1])).encode()).hexdigest()[:32]
    )
    path, places = folder / name, dict(zip(members, starts.tolist(), strict=True))
    with taking_turns(folder.name):
        if path.exists() and path.stat().st_size == sizes.sum():
            return path, starts
        for old in folder.glob("*"):
            old.unlink()
        try:
            with replacing(path) as partial, partial.open("wb") as copy, open_container(shard.file) as container:
                copy.truncate(sizes.sum())
                for member in container.members():
                    with suppress(ImageError), faults_of_the_file():  # A damaged image is reported when it is used.
                        if (start := places.get(printable(member.name))) is not None:
                            copy.seek(start)
                            copy.write(data if isinstance(data := member.read(), bytes) else b"")
        except ImageError as error:
            raise UsageError(f"Cannot read {shard.name}: {error}") from error
    return path, starts
