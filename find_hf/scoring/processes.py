"""Worker processes for preparing images, so that a file that crashes its decoder costs only its own row.

A pool of `multiprocessing` would lose all of its work in flight with one worker, could not tell which file was to
blame, and would import the caller's main module again.
"""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import uuid
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from filelock import FileLock

from ..errors import ImageError, UsageError
from . import preparing

T = TypeVar("T")


class Processes:
    """Each thread that calls gets a process to itself. They end with the block, or when this process does.

    The first `after` calls run in this process, so that a short task starts none.
    """

    takes_any_processor = False

    def __init__(self, after: int = 0) -> None:
        self._after, self._calls = after, itertools.count()

    def __enter__(self) -> Self:
        self._lock_file = Path(tempfile.gettempdir(), f"find-hf-{uuid.uuid4().hex}.lock")
        self._idle = deque([] if self._after else [self._start()])  # It gets ready while the model loads.
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            _stop(self._idle.pop())
        self._lock_file.unlink(missing_ok=True)

    def call(self, function: Callable[[Any], T], source: object) -> T:
        """A second process tries too, since the first may have been killed from outside."""
        if next(self._calls) < self._after:
            return function(source)
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self._start()
        if not (answer := self._ask(worker, function, source) or self._ask(self._start(), function, source)):
            if not self._ask(self._start(), bool, None):
                raise UsageError("Cannot start a process to decode images.")
            raise ImageError("it crashed its decoder, or took more memory than there is")
        value, error = answer
        if error:
            raise error
        return value

    def _ask(self, worker: Any, *task: object) -> tuple[Any, Exception | None] | None:
        """None if the process died."""
        try:
            pickle.dump(task, worker.stdin)
            worker.stdin.flush()
            answer = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return _stop(worker)
        self._idle.append(worker)
        return answer

    def _start(self) -> Any:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-P", "-m", __name__, str(self._lock_file)]
        return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _stop(worker: Any) -> Any:
    worker.kill()
    with suppress(OSError):
        worker.communicate()


def _serve(lock_file: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a decoder prints must not land among the answers.
    warnings.filterwarnings("ignore", module=r"PIL\.")  # They are about damaged metadata, and name no file.
    preparing.large_image_lock = FileLock(lock_file)
    with suppress(EOFError, BrokenPipeError), answers:
        while True:
            function, source = pickle.load(sys.stdin.buffer)
            try:
                answer = pickle.dumps((function(source), None))
            except Exception as error:
                answer = pickle.dumps((None, error))
            answers.write(answer)
            answers.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
