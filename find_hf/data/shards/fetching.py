"""Fetching single images from shards on the Hub, each once: a cache on disk serves other processes and later epochs."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...disk.cache import FileCache
from ...errors import ImageError, UsageError
from ...images.inputs import faults_of_the_file
from ...sources.hub import HubFile, merged
from ...sources.tables import row_groups
from ..caching import cache_folder, taking_turns
from ..schema import Schema
from .tables import Columns

# With streaming, the images that were used last are kept, up to this many bytes.
STREAM_CACHE = 16 * 2**30
_NO_LIMIT = 2**62


def stream_cache() -> FileCache:
    return FileCache(cache_folder() / "streamed", STREAM_CACHE)


class Fetcher:
    """The images of one shard. Without a `limited` cache, they are kept for good."""

    def __init__(self, file: HubFile, content: str, index: pa.Table, schema: Schema, limited: FileCache | None) -> None:
        self.file, self.schema = file, schema
        self.name = hashlib.sha256(f"{content} {schema.column('image')}".encode()).hexdigest()[:32]
        self.cache = limited or FileCache(cache_folder() / "images" / self.name, _NO_LIMIT)
        self.starts, self.blocks, self.sizes = (index[name].to_numpy() for name in ("start", "block", "size"))

    def tasks(self, rows: np.ndarray) -> Iterator[Callable[[], dict[int, bytes]]]:
        """Work for threads, which together gives the images of these rows."""
        if self.blocks[0] >= 0:
            for block in np.unique(self.blocks[rows]).tolist():
                yield partial(self._from_block, block, rows[self.blocks[rows] == block].tolist())
        else:
            runs = merged(self._range(row) for row in rows.tolist())
            members = np.searchsorted([start for start, _ in runs], self.starts[rows], side="right")
            yield from (partial(self._from_run, rows[members == run].tolist()) for run in np.unique(members))

    def download_size(self, rows: np.ndarray) -> int:
        if self.cache.folder.exists():
            rows = rows[[self._key(row) not in self.cache for row in rows.tolist()]]
        if self.blocks[0] >= 0:
            rows = rows[np.unique(self.blocks[rows], return_index=True)[1]]
        return int(self.sizes[rows].sum())

    def _from_run(self, rows: list[int]) -> dict[int, bytes]:
        found = self._cached(rows)
        missing = {row: self._range(row) for row in rows if row not in found}
        for first, length in merged(missing.values()):
            data = self.file.read(first, length)
            for row, (start, size) in missing.items():
                if first <= start and start + size <= first + length:
                    found[row] = self._keep(row, data[start - first : start - first + size])
        return found

    def _from_block(self, block: int, rows: list[int]) -> dict[int, bytes]:
        """Parquet compresses the images of a row group together, so all of them are fetched and kept."""
        if len(found := self._cached(rows)) == len(rows):
            return found
        with taking_turns(f"{self.name} {block}"):
            if len(found := self._cached(rows)) == len(rows):
                return found
            row = int(self.blocks.searchsorted(block))
            try:
                with faults_of_the_file():
                    group = row_groups(self.file.open(), self._footer)[block]
                    for (cell,) in group.cells(Columns(group.schema, self.schema, self.file.name).image):
                        data = self._keep(row, bytes(cell.data) if isinstance(cell.data, bytes | pa.Buffer) else b"")
                        found |= {row: data} if row in rows else {}
                        row += 1
            except ImageError as error:
                raise UsageError(f"In {self.file.name}: {error}") from error
        return found

    @cached_property
    def _footer(self) -> pq.FileMetaData:
        return pq.read_metadata(self.file.open())

    def _cached(self, rows: list[int]) -> dict[int, bytes]:
        return {row: data for row in rows if (data := self.cache.get(self._key(row))) is not None}

    def _keep(self, row: int, data: bytes) -> bytes:
        try:
            self.cache.put(self._key(row), data)
        except OSError as error:
            raise UsageError(
                f"Cannot keep images in {self.cache.folder}: {error}. HF_ASSETS_CACHE moves it."
            ) from error
        return data

    def _range(self, row: int) -> tuple[int, int]:
        return int(self.starts[row]), int(self.sizes[row])

    def _key(self, row: int) -> str:
        return f"{self.name} {row}"
