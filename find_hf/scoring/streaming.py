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


def stream(
    runtime: Runtime,
    images: Iterable[Source],
    prepare: Callable[[Source], Ready],
    submit: Callable[[list[Ready | ImageError]], Callable[[], list[Result]]],
) -> Iterator[Result]:
    """Results in order. `submit` starts on a batch, and returns a function that waits for its results."""

    def try_prepare(source: Source) -> Ready | ImageError:
        try:
            return prepare(source)
        except ImageError as error:
            return ImageError(str(error))  # Without its traceback, which holds the decoded image.

    cores = usable_cores()
    pool = ThreadPoolExecutor(min(cores, max(4, cores // 4) if runtime.device == "cpu" else 16))
    decoding: deque[Future[Ready | ImageError]] = deque()
    running: deque[Callable[[], list[Result]]] = deque()
    sources = iter(images)
    try:
        while True:
            room = 2 * runtime.batch_size - len(decoding)
            decoding.extend(pool.submit(try_prepare, source) for source in islice(sources, room))
            if not decoding:
                break
            running.append(submit([decoding.popleft().result() for _ in range(min(runtime.batch_size, len(decoding)))]))
            # Such a runtime is given its next batch before the last one's scores are awaited.
            if len(running) > runtime.overlaps:
                yield from running.popleft()()
        for collect in running:
            yield from collect()
    finally:
        pool.shutdown(cancel_futures=True)
