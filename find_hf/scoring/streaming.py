"""Feeding a runtime from a stream of images: decoding runs in threads beside the model, and memory stays bounded."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from ..errors import ImageError
from .runtimes.base import Runtime, usable_cores

Source = TypeVar("Source")
Ready = TypeVar("Ready")
Result = TypeVar("Result")


def decoders_for(runtime: Runtime) -> int:
    """How many images are prepared at once. On a CPU the model needs half of the cores or more."""
    cores = usable_cores()
    return min(cores, max(4, min(cores // 2, runtime.batch_size)) if runtime.device == "cpu" else 32)


def stream(
    runtime: Runtime,
    decoders: int,
    images: Iterable[Source],
    prepare: Callable[[Source], Ready],
    submit: Callable[[list[Ready | ImageError]], Callable[[], list[Result]]],
) -> Iterator[tuple[Source, Result]]:
    """Each image with its result, in order. `submit` starts on a batch, and returns a function that waits for it."""

    def try_prepare(source: Source) -> Ready | ImageError:
        try:
            return prepare(source)
        except ImageError as error:
            return ImageError(str(error))  # Without its traceback, which holds the decoded image.

    pool = ThreadPoolExecutor(decoders)
    decoding: deque[tuple[Source, Future[Ready | ImageError]]] = deque()
    running: deque[tuple[list[Source], Callable[[], list[Result]]]] = deque()
    sources = iter(images)
    try:
        while True:
            room = 2 * runtime.batch_size - len(decoding)
            decoding.extend((source, pool.submit(try_prepare, source)) for source in islice(sources, room))
            if batch := [decoding.popleft() for _ in range(min(runtime.batch_size, len(decoding)))]:
                running.append(([source for source, _ in batch], submit([ready.result() for _, ready in batch])))
            elif not running:
                return
            # Such a runtime is given its next batch before the last one's scores are awaited.
            if len(running) > runtime.overlaps or not batch:
                taken, collect = running.popleft()
                yield from zip(taken, collect(), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)
