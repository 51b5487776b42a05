"""The rows of a data set's shards. A row's position is its shard's number, followed by 32 bits for its place there."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from ...sources.items import File
from ...sources.streams import read_range
from ..imageset import Row
from ..schema import Schema
from ..scratch import mapped
from .fetching import Fetcher, stream_cache
from .index import index_of
from .shard import Shard
from .unpacking import unpack

ROW_BITS = 32
# Streamed images are shuffled this many at a time.
WINDOW = 16_384
_READ_AHEAD = 128
_THREADS = 16


class ShardStore:
    """A shard is indexed when its generator and split are first asked for, and an image is read when it is used."""

    def __init__(self, shards: Sequence[Shard], schema: Schema, streaming: bool) -> None:
        self.shards, self.schema = shards, schema
        self._stream_cache = stream_cache() if streaming and shards[0].file.hub else None
        self._indexes: dict[int, pa.Table] = {}
        self._unpacked: dict[int, tuple[Path, np.ndarray]] = {}
        self._fetchers: dict[int, Fetcher] = {}

    def indexes(self, numbers: Sequence[int]) -> list[pa.Table]:
        if new := [number for number in numbers if number not in self._indexes]:
            with ThreadPoolExecutor(_THREADS) as pool:
                streams = pool.map(lambda number: index_of(self.shards[number], self.schema), new)
                progress = tqdm(map(mapped, streams), "Indexing", len(new), unit="shard", delay=2, leave=False)
                self._indexes |= zip(new, progress, strict=True)
        return [self._indexes[number] for number in numbers]

    def read(self, positions: np.ndarray) -> Iterator[Row]:
        pool = ThreadPoolExecutor(_THREADS)
        try:
            coming = self._request(pool, positions[:_READ_AHEAD])
            for start in range(0, len(positions), _READ_AHEAD):
                end = start + _READ_AHEAD
                fetched = {(number, row): data for number, task in coming for row, data in task.result().items()}
                coming = self._request(pool, positions[end : end + _READ_AHEAD])
                for position in positions[start:end].tolist():
                    number, row = place = divmod(position, 2**ROW_BITS)
                    image = {"bytes": fetched[place], "path": None} if place in fetched else self._at_hand(number, row)
                    yield {"image": image, "id": self._indexes[number]["id"][row].as_py()}
        finally:
            pool.shutdown(cancel_futures=True)

    def ids(self, positions: np.ndarray) -> Iterator[str]:
        return iter(self._column("id", positions, object))

    def addresses(self, positions: np.ndarray) -> Iterator[str]:
        files = (self.shards[position >> ROW_BITS].file for position in positions.tolist())
        return map(File.address, files, self._column("member", positions, object))

    def describe(self, positions: np.ndarray) -> Iterator[str]:
        for number, _, rows in _by_shard(positions):
            yield f"{self.shards[number].name} {self.shards[number].version} {rows.tolist()}"

    def contents(self, positions: np.ndarray, whole: bool) -> np.ndarray:
        """By the shard's hash and the row, which needs no image to be fetched."""
        contents = np.empty(len(positions), "S32")
        for number, members, rows in _by_shard(positions):
            shard = self.shards[number]
            # A local shard's hash covers only its ends.
            ends = self._indexes[number]["digest"].take(rows).to_pylist() if not shard.file.hub else [b""] * len(rows)
            prefix = f"{shard.content} {self.schema.column('image')}".encode()
            pairs = zip(rows.tolist(), ends, strict=True)
            contents[members] = [hashlib.sha256(b"%b %d %b" % (prefix, row, end)).digest() for row, end in pairs]
        return contents

    def sizes(self, positions: np.ndarray) -> np.ndarray:
        sizes = self._column("size", positions, np.int64)
        in_blocks = self._column("block", positions, np.int32) >= 0
        sizes[in_blocks] = [len(data) for data in self._bytes(positions[in_blocks])]
        return sizes

    def hashes(self, positions: np.ndarray, whole: bool) -> np.ndarray:
        """The index of a local shard has a quick hash of each image. That of one on the Hub may have its MD5."""
        digests = np.zeros(len(positions), "S32") if whole else self._column("digest", positions, "S32")
        unknown = digests == b""
        name = "sha256" if whole else "md5"
        found = (hashlib.new(name, data, usedforsecurity=False) for data in self._bytes(positions[unknown]))
        digests[unknown] = [digest.hexdigest()[:32] for digest in found]
        return digests

    def download_size(self, positions: np.ndarray) -> int:
        fetchers = ((self._fetcher(number), rows) for number, _, rows in _by_shard(positions))
        return sum(fetcher.download_size(rows) for fetcher, rows in fetchers if fetcher)

    def shuffle(self, positions: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self._stream_cache or len(positions) <= WINDOW:
            return rng.permutation(len(positions))
        # Each class goes through its shards in a random order at an even pace, so that a window needs few shards
        # and still holds both classes, however the data is sorted.
        in_use, numbers = np.unique(positions >> ROW_BITS, return_inverse=True)
        shard_rank = rng.permutation(len(in_use))[numbers] + rng.random(len(positions))
        pace = np.empty(len(positions))
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            pace[members[shard_rank[members].argsort()]] = np.linspace(0, 1, len(members))
        order = pace.argsort(kind="stable")
        return np.concatenate([rng.permutation(order[at : at + WINDOW]) for at in range(0, len(order), WINDOW)])

    def _column(self, name: str, positions: np.ndarray, dtype: Any) -> np.ndarray:
        values = np.empty(len(positions), dtype)
        for number, members, rows in _by_shard(positions):
            values[members] = self._indexes[number][name].take(rows).to_numpy()
        return values

    def _bytes(self, positions: np.ndarray) -> Iterator[bytes]:
        for image in (row["image"] for row in self.read(positions)):
            yield Path(image["path"]).read_bytes() if os.path.isfile(image["path"] or "") else image["bytes"] or b""

    def _fetcher(self, number: int) -> Fetcher | None:
        shard, index = self.shards[number], self._indexes[number]
        if not shard.file.hub or shard.file.hub.path:
            return None
        if number not in self._fetchers:
            if max(index["start"][0].as_py(), index["block"][0].as_py()) < 0:
                return None
            self._fetchers[number] = Fetcher(shard.file.hub, shard.content, index, self.schema, self._stream_cache)
        return self._fetchers[number]

    def _request(self, pool: ThreadPoolExecutor, positions: np.ndarray) -> list[tuple[int, Future[dict[int, bytes]]]]:
        return [
            (number, pool.submit(task))
            for number, _, rows in _by_shard(np.unique(positions))
            if (fetcher := self._fetcher(number))
            for task in fetcher.tasks(rows)
        ]

    def _at_hand(self, number: int, row: int) -> dict[str, Any]:
        shard, index = self.shards[number], self._indexes[number]
        file, start, size = (index[name][row].as_py() for name in ("file", "start", "size"))
        if file or not size:
            return {"bytes": None if file else b"", "path": file or None}
        if start >= 0:
            return {"bytes": read_range(shard.whole(), start, size), "path": None}
        if number not in self._unpacked:
            self._unpacked[number] = unpack(shard, index)
        copy, starts = self._unpacked[number]
        return {"bytes": read_range(copy, starts[row], size), "path": None}


def _by_shard(positions: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each shard's number, which of the positions are in it, and their rows there."""
    order = (positions >> ROW_BITS).argsort(kind="stable")
    numbers, starts = np.unique(positions[order] >> ROW_BITS, return_index=True)
    for number, members in zip(numbers.tolist(), np.split(order, starts[1:]), strict=False):
        yield number, members, positions[members] % 2**ROW_BITS
