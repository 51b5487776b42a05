"""Joining the images of concurrent requests into batches."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ..scoring.inputs import Inputs
from ..scoring.runtimes.base import Output, Runtime


class Batching:
    """A runtime that many threads can call. A batch is what arrived while the last one ran, so no image waits idly."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._waiting: deque[tuple[Inputs, Future[Output]]] = deque()
        self._pool = ThreadPoolExecutor(1 + runtime.overlaps)  # A GPU gets its next batch before the last has ended.
        self._submitting = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)

    def submit(self, rows: Sequence[Inputs]) -> Callable[[], list[Output]]:
        futures = [Future[Output]() for _ in rows]
        self._waiting.extend(list(zip(rows, futures, strict=True)))
        for _ in range(0, len(rows), self._runtime.batch_size):
            self._pool.submit(self._run_batch)
        return lambda: [future.result() for future in futures]

    def _run_batch(self) -> None:
        try:
            with self._submitting:
                batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._runtime.batch_size))]
                wait = self._runtime.submit([row for row, _ in batch]) if batch else list[Output]
            outputs = wait()
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), output in zip(batch, outputs, strict=True):
                future.set_result(output)
