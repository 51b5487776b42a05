"""A job from start to finish: the checks, resuming, the trainer's turn and the saved model."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from ..data.leaks import warn_of_leak
from ..disk.locking import only_run_in
from ..errors import UsageError
from ..scoring.devices import without_tf32
from ..storage.licensing import copy_card_and_licences
from ..storage.ownership import METRICS_FILE
from ..storage.quiet import no_progress_bars
from ..storage.saving import check_model_output, claim_output, writing_model
from .checkpoint import CHECKPOINT_FILE, Progress, read_progress
from .damage import require_readable
from .hardware import Hardware, create_accelerator, on_main_process
from .job import TRAINERS, Job
from .trainer import Run, Trainer

logger = logging.getLogger(__name__)


def train(job: Job, output: Path, hardware: Hardware | None = None, overwrite: bool = False) -> dict[str, Any]:
    """Train, or resume the checkpoint in `output`, and save the model there. Returns the training record."""
    hardware = hardware or Hardware()
    job.trainer.check(hardware)
    check_model_output(output, overwrite, resumes=True)
    accelerator = create_accelerator(hardware, output)
    if accelerator.gradient_accumulation_steps != 1:
        raise UsageError("Accumulation follows from the recipe's batch_size and --micro-batch. Set those instead.")
    on_main_process(accelerator, lambda: _check_images(job))

    with only_run_in(output, accelerator.is_main_process):
        check_model_output(output, overwrite, resumes=True)  # Another run may have finished meanwhile.
        # The settings hold a hash over the files, which the other processes need not open.
        trainer, progress = on_main_process(accelerator, lambda: _starting_point(job, output, overwrite))
        begun = job.under(trainer)
        model, processor = begun.build(accelerator)
        on_main_process(accelerator, lambda: claim_output(output))
        accelerator.init_trackers("logs" if "tensorboard" in hardware.trackers else "find-hf")
        run = Run(
            accelerator, hardware, model, processor, job.start, begun.images, job.preprocess, job.seed, output, progress
        )
        try:
            with without_tf32():
                added = trainer.fit(run)
        finally:
            for tracker in accelerator.trackers * accelerator.is_main_process:
                tracker.finish()
        record = progress.settings | added | begun.recipe_as_built(model, processor)
        record |= {"best": progress.best or {}, "damaged": len(progress.damaged)}
        record["precision"] = accelerator.mixed_precision.replace("no", "fp32")
        if accelerator.is_main_process:
            _save(run, record)
    accelerator.wait_for_everyone()
    return record


def _check_images(job: Job) -> None:
    training, validation, _ = job.images
    start = f", from {job.start.name}," if job.start else ""
    counts = " and ".join(f"{count} {name}" for name, count in training.counts().items())
    logger.info("Training %s with the recipe %s%s on %s images.", job.method, job.recipe.name, start, counts)
    require_readable(training, job.preprocess, "Training")
    if validation is not training:
        require_readable(validation, job.preprocess, "Validation")
    if min(training.counts().values()):
        warn_of_leak(training.sample(200), job.preprocess)


def _starting_point(job: Job, output: Path, overwrite: bool) -> tuple[Trainer[Any], Progress]:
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
        _discard_checkpoint(output)
    return job.trainer, Progress(job.settings())


def _discard_checkpoint(output: Path) -> None:
    """The file goes last, since it is what marks the rest as ours."""
    for trainer in TRAINERS.values():
        for name in trainer.scratch:
            shutil.rmtree(output / name, ignore_errors=True)
    (output / CHECKPOINT_FILE).unlink(missing_ok=True)


@no_progress_bars()
def _save(run: Run, record: dict[str, Any]) -> None:
    progress, output = run.progress, run.output
    model = run.accelerator.unwrap_model(run.model, keep_fp32_wrapper=False)
    model.config.provenance = record
    with writing_model(output) as staging:
        model.save_pretrained(staging)
        run.processor.save_pretrained(staging)
        if run.start:
            copy_card_and_licences(run.start.model, staging, change="trained further")
        (staging / METRICS_FILE).write_text(progress.metrics_lines())
        (staging / "damaged.json").write_text(json.dumps(progress.damaged, indent=1, sort_keys=True))
    _discard_checkpoint(output)
    if progress.damaged:
        logger.warning("Skipped %d damaged files; %s names them.", len(progress.damaged), output / "damaged.json")
