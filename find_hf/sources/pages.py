"""The files in a very large column of a Parquet file, one at a time.

Arrow holds a whole page in memory, up to three times over, and by default it writes pages of 1,024 images. So here a
page is read as a stream, and a dictionary of images waits on disk. The numbers are those of `parquet.thrift`.
"""

import io
import tempfile
from collections.abc import Iterator
from itertools import islice, repeat
from typing import IO, Any

import pyarrow as pa

from ..errors import ImageError
from ..images.inputs import check_length
from .streams import Pieces, Ranges

_CODECS = ("UNCOMPRESSED", "SNAPPY", "ZSTD", "GZIP", "BROTLI")
_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
_SIZE, _STORED_SIZE, _DATA, _DICTIONARY, _DATA_V2 = 2, 3, 5, 7, 8
_SNAPPY_BLOCK = 2**16


def can_stream(chunk: Any, leaf: Any) -> bool:
    return not leaf.max_repetition_level and chunk.compression in _CODECS and set(chunk.encodings) <= _ENCODINGS


def largest_page(file: IO[bytes], chunk: Any) -> int:
    return max(header[_SIZE] for header, _ in _pages(file, chunk))


def stream_values(file: IO[bytes], chunk: Any, leaf: Any) -> Iterator[bytes | ImageError | None]:
    """Each row's bytes, an error where they are too many, or None."""
    depth: int = leaf.max_definition_level
    with tempfile.TemporaryFile() as dictionary:
        places = []
        for header, stored in _pages(file, chunk):
            if _DICTIONARY in header:
                page = _unpacked(stored, chunk.compression)
                for _ in range(header[_DICTIONARY][1]):
                    value = _plain(page)
                    places.append((dictionary.tell(), dictionary.write(value)) if isinstance(value, bytes) else value)
                continue
            if about := header.get(_DATA_V2):
                levels, encoding = stored.read(about[5]), about[4]
                page = _unpacked(stored, chunk.compression) if about.get(7, True) else stored
            else:
                about, page = header[_DATA], _unpacked(stored, chunk.compression)
                levels, encoding = page.read(_little(page, 4)) if depth else b"", about[2]
            indices = _runs(page, _little(page, 1)) if encoding else None
            for level in islice(_runs(io.BytesIO(levels), depth.bit_length()) if depth else repeat(0), about[1]):
                if level < depth:
                    yield None
                elif indices is None:
                    yield _plain(page)
                else:
                    place = places[next(indices)]
                    yield place if isinstance(place, ImageError) else _read_at(dictionary, *place)


def _pages(file: IO[bytes], chunk: Any) -> Iterator[tuple[dict[int, Any], IO[bytes]]]:
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    end = start + chunk.total_compressed_size
    while start < end:
        header = _struct(text := _window(file, start, end - start, 2**14))
        yield header, _window(file, start + text.tell(), header[_STORED_SIZE], 2**23)
        start += text.tell() + header[_STORED_SIZE]


def _window(file: IO[bytes], start: int, size: int, buffer: int) -> IO[bytes]:
    """With a position of its own, since other columns are read from the same file meanwhile."""
    return io.BufferedReader(Ranges(size, lambda at, length: _read_at(file, start + at, length)), buffer)


def _read_at(file: IO[bytes], start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def _unpacked(stored: IO[bytes], codec: str) -> IO[bytes]:
    if codec == "SNAPPY":
        return io.BufferedReader(Pieces(_snappy_blocks(stored)))
    return stored if codec == "UNCOMPRESSED" else pa.CompressedInputStream(stored, codec.lower())


def _snappy_blocks(stored: IO[bytes]) -> Iterator[bytes]:
    """Snappy has no form for streams, but packs every 64 KiB apart. This finds their ends, and Arrow unpacks them."""
    for left in range(_varint(stored), 0, -_SNAPPY_BLOCK):
        size, found = min(left, _SNAPPY_BLOCK), 0
        block = bytearray([size & 127 | 128, size >> 7 & 127 | 128, size >> 14])
        while found < size:
            block += stored.read(1) or b"\xff"
            length, kind = divmod(block[-1], 4)
            block += (extra := stored.read(2 ** (kind - 1) if kind else max(length - 59, 0)))
            if not kind:
                length = min(int.from_bytes(extra, "little"), size) if extra else length
                block += stored.read(length + 1)
            found += length % 8 + 4 if kind == 1 else length + 1
        yield pa.decompress(block, size, "snappy", asbytes=True)


def _plain(page: IO[bytes]) -> bytes | ImageError:
    size = _little(page, 4)
    try:
        check_length(size)
    except ImageError as error:
        for left in range(size, 0, -(2**23)):
            page.read(min(left, 2**23))
        return error
    return page.read(size)


def _runs(file: IO[bytes], width: int) -> Iterator[int]:
    """Numbers of `width` bits, which are either repeated or packed in groups of eight."""
    while True:
        count, is_packed = divmod(_varint(file), 2)
        if not is_packed:
            yield from repeat(_little(file, (width + 7) // 8), count)
        for _ in range(count * is_packed):
            bits = _little(file, width)
            yield from ((bits >> width * place) % 2**width for place in range(8))


def _struct(file: IO[bytes]) -> dict[int, Any]:
    """A header in Thrift's compact form. It holds only flags, counts, bytes and further structs."""
    fields: dict[int, Any] = {}
    number = 0
    while byte := file.read(1)[0]:
        number, kind = number + (byte >> 4), byte & 15
        if kind in (8, 12):
            fields[number] = _struct(file) if kind == 12 else file.read(_varint(file))
        else:
            fields[number] = kind == 1 if kind < 3 else _varint(file) >> 1
    return fields


def _varint(file: IO[bytes]) -> int:
    byte = file.read(1)[0]
    return byte if byte < 128 else byte - 128 + (_varint(file) << 7)


def _little(file: IO[bytes], size: int) -> int:
    return int.from_bytes(file.read(size), "little")
