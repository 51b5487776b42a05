"""Whether a job goes on from the checkpoint in its folder, or starts anew."""

import logging
import shutil
from pathlib import Path
from typing import Any

from ..errors import UsageError
from .checkpoint import CHECKPOINT_FILE, Progress, read_progress
from .job import TRAINERS, Job
from .trainer import Trainer

logger = logging.getLogger(__name__)


def starting_point(job: Job, output: Path, overwrite: bool) -> tuple[Trainer[Any], Progress]:
    """The trainer, which for an earlier release's checkpoint is that release's, and the progress."""
    if (output / CHECKPOINT_FILE).exists():
        progress = read_progress(output / CHECKPOINT_FILE)
        if trainer := job.trainer_of(progress.settings):
            logger.info("Resuming at step %d.", progress.step)
            return trainer, progress
        if not overwrite:
            changed = ", ".join(job.differences(progress.settings))
            raise UsageError(
                f"{output} holds an unfinished run with other settings ({changed}). "
                "Repeat its command to resume it, or pass --overwrite to discard it."
            )
        discard_checkpoint(output)
    return job.trainer, Progress(job.settings())


def discard_checkpoint(output: Path) -> None:
    """The file goes last, since it is what marks the rest as ours."""
    for trainer in TRAINERS.values():
        for name in trainer.scratch:
            shutil.rmtree(output / name, ignore_errors=True)
    (output / CHECKPOINT_FILE).unlink(missing_ok=True)
