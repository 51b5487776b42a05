"""The chunks that PNG, JPEG and WebP files are made of. A walk reads their headers, up to the end of the file."""

import re
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

# JPEG's markers.
APP1, APP11, COMMENT, SCAN, END = b"\xe1", b"\xeb", b"\xfe", b"\xda", b"\xd9"
_MARKER = re.compile(rb"\xff([^\x00\xd0-\xd7\xff])")
_WITHOUT_BODY = bytes([0x01, 0xC8, 0xD8, 0xD9, *range(0xF0, 0xFE)])


class Chunk(NamedTuple):
    """It lies from `start` to `end`, and holds `size` bytes from `body` on. In a cut-off file, some may be missing."""

    kind: bytes
    start: int
    body: int
    size: int
    end: int

    def read(self, file: IO[bytes], limit: int) -> bytes:
        file.seek(self.body)
        return file.read(min(self.size, limit))


def png_chunks(file: IO[bytes]) -> Iterator[Chunk]:
    at, kind = 8, b""
    while kind != b"IEND" and len(header := _read(file, at, 8)) == 8:
        size, kind = struct.unpack(">I4s", header)
        yield Chunk(kind, at, at + 8, size, at := at + 12 + size)


def webp_chunks(file: IO[bytes]) -> Iterator[Chunk]:
    at = 12
    while len(header := _read(file, at, 8)) == 8:
        kind, size = struct.unpack("<4sI", header)
        yield Chunk(kind, at, at + 8, size, at := at + 8 + size + size % 2)


def jpeg_chunks(file: IO[bytes]) -> Iterator[Chunk]:
    """What lies between two is passed over: padding, or after a `SCAN` its compressed pixels."""
    at = 2
    while len(window := _read(file, at, 1024)) > 1:
        if not (marker := _MARKER.search(window)):
            at += len(window) - 1
        elif marker[1] in _WITHOUT_BODY:
            yield Chunk(marker[1], at + marker.start(), at := at + marker.end(), 0, at)
        else:
            at += marker.start()
            size = max(int.from_bytes(_read(file, at + 2, 2)) - 2, 0)
            yield Chunk(marker[1], at, at + 4, size, at := at + 4 + size)


def jpeg_header(file: IO[bytes]) -> Iterator[Chunk]:
    """The chunks before the first pixels."""
    for chunk in jpeg_chunks(file):
        if chunk.kind == SCAN:
            return
        yield chunk


def _read(file: IO[bytes], at: int, size: int) -> bytes:
    file.seek(at)
    return file.read(size)
