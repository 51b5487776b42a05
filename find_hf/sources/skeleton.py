"""Reading an Arrow stream on the Hub without its images.

A stream has no table of contents, but each batch begins with a header that says where its columns lie. Arrow reads a
batch without copying or touching its columns. So it is given blank memory of the file's size, into which only the
headers and then the small columns are fetched.
"""

import mmap
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from .hub import HubFile, merged

_MESSAGE_START = b"\xff\xff\xff\xff"


class NeedsWholeFile(Exception):
    """The file is compressed, or is laid out in another way that hides where an image lies."""


def read_skeleton(
    file: HubFile, choose: Callable[[pa.Schema], Sequence[str]]
) -> Iterator[tuple[pa.RecordBatch, np.ndarray, np.ndarray]]:
    """Each batch with blank images, and where its images start in the file and how long they are.

    `choose` names the columns to read, the images' first.
    """
    memory = mmap.mmap(-1, max(file.size, 1))
    buffer = pa.py_buffer(memory)
    source = pa.BufferReader(buffer)
    header_size = 8

    def fetch(start: int, size: int) -> None:
        data = file.read(start, size)
        memory[start : start + len(data)] = data

    def fetch_header() -> None:
        """Headers are mostly of one size, so one request is enough."""
        nonlocal header_size
        fetch(start := source.tell(), guess := header_size)
        if start < file.size and memory[start : start + 4] != _MESSAGE_START:
            raise NeedsWholeFile
        header_size = 8 + int.from_bytes(memory[start + 4 : start + 8], "little")
        fetch(start + guess, header_size - guess)

    try:
        fetch_header()
        reader = pa.ipc.open_stream(source)
        if any("dictionary<" in str(type) for type in reader.schema.types):
            raise NeedsWholeFile
        names, end = list(choose(reader.schema)), source.tell()
        fetch_header()
        for whole_batch in reader:
            batch = whole_batch.select(names)
            images = batch[0].field("bytes") if pa.types.is_struct(batch[0].type) else batch[0]
            if images.type not in (pa.binary(), pa.large_binary()):
                raise NeedsWholeFile
            _, offsets, pixels = images.buffers()
            parts = [part for column in batch.columns for part in column.buffers() if part]
            if not all(0 <= part.address - buffer.address < file.size for part in parts):
                raise NeedsWholeFile
            small = (part for part in parts if not pixels or part.address != pixels.address)
            for start, size in merged((part.address - buffer.address, part.size) for part in small):
                fetch(start, size)
            batch.validate(full=True)
            if len(batch):
                edges = np.frombuffer(offsets, "<i4" if images.type == pa.binary() else "<i8", len(batch) + 1)
                first = pixels.address - buffer.address if pixels else 0
                yield batch, first + edges[:-1].astype(np.int64), np.diff(edges)
            end = source.tell()
            fetch_header()
        if end + 8 != file.size:  # Cut off, or several streams. The whole file's reader tells which.
            raise NeedsWholeFile
    except (pa.ArrowException, OSError) as error:
        raise NeedsWholeFile from error
