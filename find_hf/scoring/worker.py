"""What runs on Ray's workers. Each reads and scores the files of one task after another, with its own detector."""

import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..errors import ImageError, UsageError, one_line
from ..sources.items import File, Item, PassedOver
from ..sources.reading import read
from .assessment import Assessment
from .detector import Detector, assessment_of
from .processes import Processes

MAX_ATTEMPTS = 3
_RESULTS_IN_A_MESSAGE = 256

Result = tuple[Item, Assessment | ImageError]


class Attempts:
    """Ray repeats a task for as long as its worker dies. This outlives the workers, so that they can give up."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def count(self, task: int) -> int:
        self._counts[task] += 1
        return self._counts[task]


@dataclass
class Worker:
    """`folder` and `paths` are the scan's working folder and local paths. `count_attempt` asks `Attempts`."""

    load: Callable[[], Detector]
    fingerprint: str
    folder: str
    paths: list[str]
    count_attempt: Callable[[int], int]
    detector: Detector | None = None
    processes: Processes | None = None

    def __call__(self, batch: Any) -> Iterator[dict[str, list[bytes]]]:
        try:
            for row in batch.to_pylist():
                for message in self._scan(row["number"], *pickle.loads(row["task"])):
                    yield {"message": [pickle.dumps(message)]}
        except (UsageError, OSError, MemoryError) as error:  # The driver explains these as it would its own.
            yield {"message": [pickle.dumps(error)]}

    def _scan(self, number: int, files: list[File], done: set[str]) -> Iterator[list[Any]]:
        if self.count_attempt(number) > MAX_ATTEMPTS:
            names = " to ".join(dict.fromkeys(one_line(file.name) for file in (files[0], files[-1])))
            raise UsageError(f"{MAX_ATTEMPTS} of Ray's workers died on {names}. They may have run out of memory.")
        self.detector = self.detector or self._start()
        self.processes = self.processes or Processes().__enter__()
        message: list[Result | PassedOver] = []

        def items() -> Iterator[Item]:
            for item in (item for file in files for item in read(file, lambda address, _: address in done)):
                if isinstance(item, PassedOver):
                    message.append(item)
                else:
                    yield item

        for item, result in self.detector.examine(items(), processes=self.processes):
            message.append((replace(item, content=b""), assessment_of(result)))
            if len(message) >= _RESULTS_IN_A_MESSAGE:
                yield message.copy()
                message.clear()
        yield message

    def _start(self) -> Detector:
        if os.path.isdir(self.folder):
            os.chdir(self.folder)
        if missing := [path for path in self.paths if not os.path.lexists(path)]:
            raise UsageError(f"A Ray worker cannot see {missing[0]}. Every machine needs the files at the same path.")
        detector = self.load()
        if detector.fingerprint != self.fingerprint:
            raise UsageError("A Ray worker found another model or trust list under the same name.")
        return detector
