"""Timing tasks side by side."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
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


def matrix_rate(device: torch.device, precision: str, seconds: float) -> float:
    """Operations per second in PyTorch's product of two large square matrices."""
    side = 2048 if device.type == "cpu" else 8192
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}[precision]
    left, right = (torch.randn(side, side, device=device).mul(8).to(dtype) for _ in range(2))
    products: list[Callable[[], torch.Tensor]] = [
        partial(torch._int_mm if precision == "int8" else torch.mm, left, right.T)
    ]
    if precision == "fp32" and device.type == "cpu" and torch.backends.mkldnn.is_available():
        # On AMD's processors oneDNN is twice as fast as the library that PyTorch picks.
        products.append(partial(torch.nn.functional.linear, left.to_mkldnn(), right.to_mkldnn()))
    tasks = [Task(partial(repeat, product, 1), 1) for product in products]
    measure(tasks, seconds, 3)
    return 2 * side**3 * max(rate for task in tasks for rate in task.rates)


def repeat(batch: Callable[[], object], batch_size: int, count: int) -> None:
    for _ in range(count // batch_size):
        batch()
