"""Timing tasks side by side."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import median

import torch


@dataclass
class Task:
    """`run(count)` works through that many images, which is a multiple of `step`. `rates` are in images per second."""

    run: Callable[[int], object]
    step: int
    warm: bool = False
    rates: list[float] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return median(self.rates)

    def time(self, count: int) -> float:
        start = now()
        self.run(count)
        return now() - start


def now() -> float:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


def measure(tasks: Iterable[Task], seconds: float, repeats: int) -> None:
    """After a warm-up that sizes each task to about `seconds`, they take turns, so that drift affects all alike."""
    plan = []
    for task in tasks:
        count = task.step
        if not task.warm:
            task.time(count)
        while (taken := task.time(count)) < seconds / 4:
            count *= 2
        if task.warm and taken >= seconds:  # Too slow to be run for nothing: this was its first repeat.
            task.rates.append(count / taken)
        plan.append((task, task.step * max(round(count * seconds / taken / task.step), 1)))
    for turn in range(repeats):
        for task, count in plan:
            if len(task.rates) <= turn:
                task.rates.append(count / task.time(count))


def repeat(batch: Callable[[], object], batch_size: int, count: int) -> None:
    for _ in range(count // batch_size):
        batch()
