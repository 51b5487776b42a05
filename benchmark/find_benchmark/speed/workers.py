"""How fast files reach a model that costs nothing, by the number of workers that decode them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from find_hf.scoring import Detector, Output, Processes, usable_cores

from .tasks import consume
from .timing import Task, repeat


class _Free:
    """A runtime with the views of another."""

    device, overlaps, batch_size = "cpu", True, 32

    def __init__(self, runtime: Any) -> None:
        self.views, self.to_inputs, self.config = runtime.views, runtime.to_inputs, runtime.config

    def submit(self, rows: Sequence[object]) -> Callable[[], list[Output]]:
        return lambda: [Output(np.zeros(2))] * len(rows)


def worker_tasks(model: str, files: Sequence[str], processes: Processes) -> dict[str, Task]:
    free: Any = _Free(Detector.load(model, device="cpu").runtime)

    def scan(count: int) -> None:
        detector = Detector(free)
        detector.decoders = count
        consume(result for _, result in detector.examine(files, processes=processes))

    counts = [2**power for power in range(usable_cores().bit_length())]
    return {
        f"Workers: {count}": Task(partial(repeat, partial(scan, count), len(files)), len(files)) for count in counts
    }
