"""Scoring uploads side by side, with a bounded queue."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from starlette.exceptions import HTTPException

from ..errors import ImageError
from ..scoring.detector import Detector
from ..scoring.processes import Processes
from ..scoring.rows import Fields, fields
from ..scoring.runtimes.base import usable_cores
from .batching import Batching
from .decoding import Abandoned, Decoding
from .page.pictures import row_with_pictures, sketch
from .settings import Settings
from .uploads import busy


class Scorer:
    """`files` counts those that wait or are being worked on."""

    def __init__(self, detector: Detector, processes: Processes, settings: Settings) -> None:
        self.detector, self.files = detector, 0
        runtime = detector.runtime
        # At least two, so that one slow file does not stall the rest. Those for another processor each import PyTorch.
        decoders = min(max(2, usable_cores()), 16 if runtime.views else 4)
        threads = 2 * (decoders if runtime.device == "cpu" else max(decoders, runtime.batch_size))
        if runtime.name != "openvino":  # That one runs each image alone, on a core of its own.
            detector.runtime = Batching(runtime)
        self._threads, self._turns = ThreadPoolExecutor(threads), asyncio.Semaphore(threads)
        self._decoding = partial(Decoding, processes, threading.Semaphore(decoders), settings.megapixels)
        self._room = threads + settings.queue

    def check_room(self) -> None:
        if self.files >= self._room:
            raise busy("the queue is full")

    async def score(self, data: bytes, pictures: bool, hang_up: Callable[[], Awaitable[object]]) -> Fields:
        """When `hang_up` returns, a waiting file leaves the queue, and one that is being decoded goes no further."""
        self.check_room()
        self.files += 1
        decoding, gone = self._decoding(), asyncio.ensure_future(hang_up())
        turn = asyncio.create_task(self._turns.acquire())
        gone.add_done_callback(lambda _: turn.cancel())
        gone.add_done_callback(lambda _: decoding.abandoned.set())
        try:
            await asyncio.wait([turn])
            if turn.cancelled():
                raise Abandoned
            try:
                return await asyncio.wrap_future(self._threads.submit(self._row, data, pictures, decoding))
            finally:
                self._turns.release()
        finally:
            self.files -= 1
            gone.cancel()

    def _row(self, data: bytes, pictures: bool, decoding: Decoding) -> Fields:
        sketcher = partial(sketch, views=self.detector.runtime.views) if pictures else None
        ((_, result),) = self.detector.examine([data], sketcher, decoding)
        if isinstance(result, ImageError):
            raise HTTPException(422, str(result))
        return row_with_pictures(result) if pictures else fields(result.assessment)
