"""`find-bench run` beside DetectZoo's evaluator, with the same model and images, loading included."""

import shutil
import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from transformers import pipeline

from find_hf.data import open_data
from find_hf.storage import load_model
from find_hf.training import Hardware

from ..analysis.boards import measure
from ..detectzoo import detectzoo
from ..run.detectors import DetectorOptions
from ..run.plan import Plan
from ..run.results import read_results
from ..run.runner import Evaluation
from ..run.tracks import get_tracks
from .timing import Task, repeat


class _ThroughPipeline(detectzoo.BaseDetector):
    """A transformers model as anyone would enter it in DetectZoo without our plugin."""

    name, modality = "pipeline", "image"

    def __init__(self, folder: Path, device: str) -> None:
        super().__init__(device=device)
        model, processor = load_model(folder)
        self.classify = pipeline("image-classification", model=model, image_processor=processor, device=device)

    def predict(self, input_data: Any) -> Any:
        return self._make_result({row["label"]: row["score"] for row in self.classify(str(input_data))}["generated"])


def harness_tasks(model: Path, files: Sequence[str], data: Path, count: int, hardware: Hardware) -> dict[str, Task]:
    from detectzoo.benchmarks.evaluator import BenchmarkEvaluator
    from detectzoo.datasets.base import BaseDataset

    for index, file in enumerate(islice(cycle(files), count)):
        folder = data / ("real", "fake")[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / f"{index}{Path(file).suffix}")

    def theirs(detector: Any) -> None:
        BenchmarkEvaluator(BaseDataset.from_directory(data / "real", data / "fake")).run([detector])

    def ours() -> None:
        with tempfile.TemporaryDirectory() as output:
            plan = Plan(open_data(data), detectors=[DetectorOptions(str(model))], tracks=get_tracks(["raw"]))
            Evaluation(plan, Path(output), hardware).carry_out()
            measure(read_results(Path(output)))

    options = {"device": hardware.device, "precision": hardware.precision}
    runs = {
        "DetectZoo's evaluator on the model's pipeline": lambda: theirs(_ThroughPipeline(model, hardware.device)),
        "DetectZoo's evaluator on our plugin": lambda: theirs(
            detectzoo.load_detector("find", checkpoint=model, **options)
        ),
        "find-bench run": ours,
    }
    return {name: Task(partial(repeat, once, count), count, warm=True) for name, once in runs.items()}
