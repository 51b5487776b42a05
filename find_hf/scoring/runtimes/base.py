"""What a runtime offers."""

import os
import platform
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...model.views_find import Views
from ..inputs import Inputs, ToInputs


class Output(NamedTuple):
    """A model that `stopped_early` has read only the first view."""

    logits: np.ndarray
    stopped_early: bool = False


class Runtime(Protocol):
    """`views` is None where the processor is not FIND's own. A runtime that `overlaps` works while Python goes on."""

    name: str
    device: str
    precision: str
    batch_size: int
    overlaps: bool
    config: dict[str, Any]
    views: Views | None
    to_inputs: ToInputs

    def submit(self, rows: Sequence[Inputs]) -> Callable[[], list[Output]]:
        """Start on a batch, and return a function that waits for its outputs."""


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
