"""Open files that are made of ranges or of pieces."""

import io
import os
from collections.abc import Callable, Iterable
from typing import Any


class Ranges(io.RawIOBase):
    """An open file of `size` bytes, which calls `fetch(start, length)` for exactly what is read."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch, self._at = size, fetch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._size)[whence], 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._fetch(self._at, max(min(len(buffer), self._size - self._at), 0))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


class Pieces(io.RawIOBase):
    """An open file that is read once, from these pieces end to end. None of them may be empty."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._piece, self._at = iter(pieces), io.BytesIO(), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._at

    def readinto(self, buffer: Any) -> int:
        if not (count := self._piece.readinto(buffer)):
            self._piece = io.BytesIO(next(self._pieces, b""))
            count = self._piece.readinto(buffer)
        self._at += count
        return count


def read_range(path: str | os.PathLike[str], start: int, size: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(size)
