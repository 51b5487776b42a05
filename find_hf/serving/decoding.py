"""Decoding an upload in a worker process. The workers import this module, so it leaves the web framework out."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ..images import formats
from ..scoring.processes import Processes

T = TypeVar("T")


class Abandoned(Exception):
    """The client has gone."""


class Decoding(Processes):
    """One request's use of the `shared` workers, as many of which may run as `free` allows."""

    takes_any_processor = True

    def __init__(self, shared: Processes, free: threading.Semaphore, megapixels: int) -> None:
        self._shared, self._free, self._megapixels = shared, free, megapixels
        self.abandoned = threading.Event()

    def call(self, function: Callable[[Any], T], source: object) -> T:
        with self._free:
            if not self.abandoned.is_set():
                value = self._shared.call(partial(_in_worker, self._megapixels, function), source)
        if self.abandoned.is_set():
            raise Abandoned
        return value


def _in_worker(megapixels: int, function: Callable[[Any], T], source: object) -> T:
    formats.MAX_PIXELS = megapixels * 10**6
    with open(os.devnull, "wb") as nowhere:  # A decoder's complaints can quote the file's metadata.
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    return function(source)
