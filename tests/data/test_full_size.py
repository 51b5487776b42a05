"""Counts on a mock of the GenImage mirror at its real size. Its images are zeros that are never held in memory.

One generator has 324,000 training rows and 12,000 test rows. GENIMAGE_MOCK_FULL=1 runs all 2.7 million.
"""

import bisect
import hashlib
import io
import mmap
import os

import numpy as np
import pyarrow as pa
from huggingface_hub import constants

from find_hf.data import open_data
from find_hf.data.names import GENIMAGE
from find_hf.data.shards import PINNED

REPO = "nebula/GenImage-arrow"
GENERATORS = list(GENIMAGE)[: 8 if os.environ.get("GENIMAGE_MOCK_FULL") else 1]
ZEROS = pa.py_buffer(mmap.mmap(-1, 2**29))


class HollowFile(io.RawIOBase):
    """Keeps what is written to it, but for the images."""

    def __init__(self, name):
        self.oid, self.size, self.starts, self.pieces = hashlib.sha1(name.encode()).hexdigest(), 0, [], []

    def writable(self):
        return True

    def write(self, data):
        if len(data) < 2**20:
            self.starts.append(self.size)
            self.pieces.append(bytes(data))
        self.size += len(data)

    def __len__(self):
        return self.size

    def __getitem__(self, span):
        data = bytearray(span.stop - span.start)
        for at in range(bisect.bisect(self.starts, span.start) - 1, bisect.bisect_left(self.starts, span.stop)):
            skip = span.start - self.starts[at]
            piece = self.pieces[at][max(skip, 0) : span.stop - self.starts[at]]
            data[max(-skip, 0) : max(-skip, 0) + len(piece)] = piece
        return bytes(data)


def mirror():
    files, rng = {}, np.random.default_rng(0)
    for top in GENERATORS:
        for split, rows, shards in (("train", 324_000, 189), ("test", 12_000, 8)):
            for number, members in enumerate(np.array_split(np.arange(rows), shards)):
                name = f"data/{split}/{top}/data-{number:05}-of-{shards:05}.arrow"
                labels = members * 2 // rows
                offsets = np.r_[0, (rng.integers(50_000, 195_000, len(members)) * 2 + labels).cumsum()].astype("<i4")
                kinds = np.array(["nature", "ai"])[labels].tolist()
                columns = {
                    "image": pa.Array.from_buffers(pa.binary(), len(members), [None, pa.py_buffer(offsets), ZEROS]),
                    "label": labels,
                    "image_path": [
                        f"{top}/{split}/{k}/{row:020}.png" for k, row in zip(kinds, members.tolist(), strict=True)
                    ],
                } | ({"md5": [f"{row:032}" for row in members.tolist()]} if split == "train" else {})
                table, files[name] = pa.table(columns), HollowFile(name)
                with pa.ipc.new_stream(files[name], table.schema) as writer:
                    writer.write_table(table, max_chunksize=1000)
    return files


def test_a_small_run_fetches_a_small_part(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    hub.add("dataset", REPO, files := mirror(), PINNED[REPO])
    whole = sum(map(len, files.values()))

    def fetched():
        sent, hub.sent = hub.sent, []
        return sum(size for _, size in sent)

    data = open_data(REPO)
    training, tests = data.load("train"), data.subsets("test")
    assert len(training) == 324_000 * len(GENERATORS) and {len(test) for test in tests.values()} == {12_000}
    print(f"Indexing {whole:,} bytes took {len(hub.sent):,} requests for {(indexing := fetched()):,} bytes.")
    assert indexing < whole / 2000 and training.download_size() > 0.96 * whole

    sample = training.sample(64)
    expected = sample.download_size()
    ranks = [sample.shuffled(0).select(slice(rank, None, 8)) for rank in range(8)]
    assert sum(len(row["image"]["bytes"]) for share in ranks for row in share) == expected == fetched()

    again = open_data(REPO).load("train", GENERATORS).sample(64)
    assert again.revision == sample.revision and len(list(again)) == 64 and not hub.sent
