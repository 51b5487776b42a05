"""How a job is carried out: the device, the precision and the processes."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeVar, cast

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list

from ..errors import UsageError
from ..patches import reset_accelerate
from ..scoring.devices import pick_device, pick_precision
from ..scoring.runtimes.base import usable_cores

T = TypeVar("T")

# How long processes wait for one that downloads. torch allows ten minutes. A crash is noticed by the launcher.
_PATIENCE = timedelta(days=1)


@dataclass(frozen=True)
class Hardware:
    """None of it changes the batches, so a run may resume with other values. None leaves a choice to the trainer."""

    device: str = "auto"
    precision: str = "auto"
    micro_batch: int | None = None
    workers: int | None = None
    checkpoint_seconds: float | None = None
    trackers: Sequence[str] = ("tensorboard",)
    compile: bool = False
    channels_last: bool = False

    @property
    def memory_format(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.preserve_format

    def micro_batch_on(self, device: torch.device) -> int:
        return self.micro_batch or (16 if device.type == "cpu" else 192)

    def workers_on(self, device: torch.device) -> int:
        if self.workers is not None:
            return self.workers
        spare = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 2
        return max(0, min(spare, 2 if device.type == "cpu" else 14))


def create_accelerator(hardware: Hardware, logs: Path | None = None) -> Accelerator:
    device, precision = pick_device(hardware.device), hardware.precision
    if device.index is not None:
        raise UsageError("To choose GPUs for this command, set CUDA_VISIBLE_DEVICES.")
    launched = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    if precision == "auto" and launched != "no":
        precision = launched
    precision = precision if precision == "fp16" else pick_precision(precision, device)
    if precision == "fp16" and device.type == "cpu":
        raise UsageError("fp16 needs a GPU. On a CPU, use bf16 or fp32.")
    reset_accelerate()
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision=precision.replace("fp32", "no"),
        gradient_accumulation_steps=1,
        log_with=list(hardware.trackers) if logs and hardware.trackers else None,
        project_dir=logs,
        kwargs_handlers=[InitProcessGroupKwargs(timeout=_PATIENCE)],
    )


def on_main_process(accelerator: Accelerator, work: Callable[[], T]) -> T:
    """Do the work once, and give every process its result or its `UsageError`."""
    outcome: object = None
    if accelerator.is_main_process:
        try:
            outcome = work()
        except UsageError as error:
            outcome = error
    (outcome,) = broadcast_object_list([outcome])
    if isinstance(outcome, UsageError):
        raise outcome
    return cast(T, outcome)
