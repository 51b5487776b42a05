"""What a runtime offers."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from ...model.regions_find import Framing
from ...model.views_find import Views

# One image as a batch of one. Under the name `pixels` are bytes, channels last, which the runtime normalises.
Inputs = dict[str, np.ndarray]


class Output(NamedTuple):
    """One image's logits and, if the model has it, each patch's part in their difference: crops, rows, columns."""

    logits: np.ndarray
    evidence: np.ndarray | None = None


class Runtime(Protocol):
    """`views` is None where the processor is not FIND's own. A runtime that `overlaps` works while Python goes on."""

    name: str
    device: str
    precision: str
    batch_size: int
    overlaps: bool
    config: dict[str, Any]
    views: Views | None

    def prepare(self, image: Image.Image, framing: Framing | None = None) -> Inputs:
        """An RGB image as inputs. `framing` is that of `views`, if it is known. It is called from several threads."""

    def submit(self, rows: Sequence[Inputs], evidence: bool = False) -> Callable[[], list[Output]]:
        """Start on a batch, and return a function that waits for its outputs."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
