"""A run: every detector on every subset and track, but for what is stored already or in another job's hands."""

import logging
import platform
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list
from cpuinfo import get_cpu_info

from find_hf.scoring import pick_device
from find_hf.storage import resolve_model
from find_hf.training import Hardware, train

from .cells import score_cell
from .control import control
from .detectors import DetectorOptions, from_stored, open_detector
from .folder import OutputFolder
from .header import Header
from .plan import Plan
from .results import Result
from .runnable import RunnableDetector
from .testsets import TestSet
from .track_files import TrackFiles
from .variants import Training

logger = logging.getLogger(__name__)


class Evaluation:
    def __init__(self, plan: Plan, output: Path, hardware: Hardware, batch_size: int | None = None) -> None:
        self.plan, self.folder, self.batch_size = plan, OutputFolder(output), batch_size
        self.device = pick_device(hardware.device)
        self.scoring, self.training = hardware, replace(hardware, precision=hardware.precision.replace("int8", "auto"))
        self.state = PartialState(cpu=self.device.type == "cpu")
        self._headers: list[Header] = []
        self.left_to_others = 0
        for options in plan.detectors:
            options.check()

    def carry_out(self, imports: Sequence[RunnableDetector] = ()) -> list[Result]:
        """One detector at a time, so that one is in memory and the first results come early."""
        plan = self.plan
        for training in {id(training.variant): training for training in plan.trainings}.values():
            training.job(plan.data).trainer.check(self.training)
        with TemporaryFile(buffering=0) as file:
            score = partial(self._score, files=TrackFiles(file))
            for runnable in imports:
                score(runnable)
            for options in plan.detectors:
                with self.open(options) as runnable:
                    score(runnable)
            for training in plan.trainings:
                if model := self._train(training):
                    score(self.trained(training, model))
            score(control(plan.known_training))
        self.state.wait_for_everyone()
        if self.left_to_others:
            logger.info(
                "Left to other jobs: %d pieces of work. If one stops early, repeat this command.", self.left_to_others
            )
        if self.state.is_main_process:
            self.folder.delete_replaced()
        return self.folder.shown_for(self._headers)

    def open(self, options: DetectorOptions) -> AbstractContextManager[RunnableDetector]:
        return open_detector(options, self.plan.data, self.scoring, self.batch_size, self._started)

    @cached_property
    def _started(self) -> str:
        return str(broadcast_object_list([self.folder.start_time()])[0])

    def trained(self, training: Training, model: Path) -> RunnableDetector:
        job = training.job(self.plan.data)
        fields = {"name": job.method, "kind": "method", "recipe": training.describe(job)}
        return from_stored(resolve_model(model), self.scoring, self.batch_size, **fields, train_subset=training.subset)

    def header(self, runnable: RunnableDetector, test: TestSet) -> Header:
        return Header(detector=runnable.info, precision=runnable.precision, hardware="", **test.fields)

    def _train(self, training: Training) -> Path | None:
        """The finished model's folder, or None while another job trains it. That job then tests it too."""
        job = training.job(self.plan.data)
        # Claimed before its images are listed, so that a job spends nothing on the trainings of others.
        work = [job.method, job.recipe_settings(), job.data.name, job.generators, job.max_samples, job.seed, job.track]
        with self.folder.claim(work) as claimed:
            if not claimed:
                self.left_to_others += 1
                return None
            model = training.folder(job, self.folder.models)
            if not broadcast_object_list([job.is_answered_by(model)])[0]:
                logger.info("Training %s.", training.title(job))
                train(job, model, self.training)
            return model

    def _score(self, runnable: RunnableDetector, files: TrackFiles) -> None:
        headers = [[self.header(runnable, test) for test in tests] for tests in self.plan.tests]
        own = [header for group in headers for header in group]
        self._headers += own
        finished = self._finished(own)
        for tests, group in zip(self.plan.tests, headers, strict=True):
            if not finished.issuperset(header.key for header in group):
                self._score_group(runnable, tests, group, files)

    def _score_group(
        self, runnable: RunnableDetector, tests: Sequence[TestSet], headers: Sequence[Header], files: TrackFiles
    ) -> None:
        # What holds for one run alone is neither shared with other jobs nor resumed.
        alone = bool(runnable.info.run_started)
        with TemporaryDirectory() if alone else self.folder.claim(sorted(h.key for h in headers)) as scratch:
            if not scratch:
                self.left_to_others += 1
                return
            finished, unfinished = self._finished(headers), Path(scratch, "scores.unfinished")
            machine = {} if runnable.info.source == "imported" else self._machine
            for test, header in zip(tests, headers, strict=True):
                if header.key not in finished:
                    rows = score_cell(runnable, test, header, self.folder.reusable(test), unfinished, files)
                    if self.state.is_main_process:
                        self.folder.write(header.model_copy(update=machine), rows)
            if self.state.is_main_process:
                unfinished.unlink(missing_ok=True)

    def _finished(self, headers: Sequence[Header]) -> set[str]:
        keys = list(self.folder.finished(headers)) if self.state.is_main_process else []
        return set(broadcast_object_list([keys])[0])

    @cached_property
    def _machine(self) -> dict[str, Any]:
        libraries = ("find-hf", "torch", "transformers", "timm", "openvino", "pillow")
        hardware = describe_hardware(self.device, self.state.num_processes)
        return {"hardware": hardware, "versions": {name: version(name) for name in libraries}}


def describe_hardware(device: torch.device, processes: int = 1) -> str:
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    else:
        name = _processor() + (f", {torch.get_num_threads()} threads" if device.type == "cpu" else f", {device.type}")
    return name if processes == 1 else f"{processes} × {name}"


@cache
def _processor() -> str:
    return str(get_cpu_info().get("brand_raw") or platform.machine())
