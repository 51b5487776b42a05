"""The files that tracks make of the test images, kept so that the next detector of a run need not make them again."""

import os
import shutil
import tempfile
import threading
from contextlib import suppress
from typing import IO

from find_hf.data import Row
from find_hf.images import ImageSource

from .testsets import TestSet

_MOST_BYTES = 16 * 2**30


class TrackFiles:
    """They lie in one temporary `file`, which takes at most a quarter of its disk's free space.

    When that is full, the first files stay. Each detector reads in the same order, so none that came later would be
    found again before it was pushed out.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self._room = min(_MOST_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)
        self._places: dict[tuple[object, ...], tuple[int, int]] = {}

    def get(self, test: TestSet, row: Row, content: str) -> ImageSource:
        """`content` is the image's hash."""
        key = test.track.name, test.crop, row["id"], row["label"], content
        with self._lock:
            if place := self._places.get(key):
                self._file.seek(place[0])
                return self._file.read(place[1])
        made = test.track.apply(row, test.crop)
        if made is not row["image"] and isinstance(made, bytes):
            with self._lock, suppress(OSError):  # A full disk only costs time.
                start = self._file.seek(0, os.SEEK_END)
                if start + len(made) <= self._room and self._file.write(made) == len(made):
                    self._places[key] = start, len(made)
        return made
