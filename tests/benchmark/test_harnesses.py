import os
import re
import sys
from pathlib import Path

import datasets
import pytest
from find_baselines import dire
from find_benchmark.evaluator import DetectionEvaluator
from find_benchmark.metric import DetectionMetric
from find_benchmark.run.results import read_results
from helpers import json_lines, python, save_tiny_model
from transformers import pipeline

from find_hf import Detector


def test_the_evaluator_passes_scores(genimage, tiny_model):
    """Pitfall: folder order makes `ai` class 0."""
    paths = sorted(map(str, genimage.glob("ldm/val/*/*")))
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["ai", "nature"]))
    data = datasets.Dataset.from_dict({"image": paths, "label": [Path(path).parent.name for path in paths]}, features)
    detector = Detector.load(tiny_model, precision="fp32")
    expected = DetectionMetric().compute(predictions=list(detector.score_many(paths)), references=[1] * 5 + [0] * 6)
    for model in (detector, pipeline("image-classification", model=str(tiny_model), device="cpu")):
        result = DetectionEvaluator().compute(model, data)
        assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-4)


# In a process of its own, since importing DetectZoo silences warnings for good.
DETECTZOO = """
import json, sys
import numpy as np
from PIL import Image
import detectzoo
import find_benchmark.detectzoo
from detectzoo.benchmarks.evaluator import BenchmarkEvaluator
from detectzoo.core.registry import register_detector
from detectzoo.datasets.base import BaseDataset
from find_benchmark.cli import app

data, first, second, dire, output = sys.argv[1:]
evaluator = BenchmarkEvaluator(BaseDataset.from_directory(f"{data}/ldm/val/nature", f"{data}/ldm/val/ai"))
detectors = [
    detectzoo.load_detector("find", checkpoint=first, precision="fp32"),
    detectzoo.load_detector("find", checkpoint=second, precision="fp32", title="second"),
    detectzoo.load_detector("dire", checkpoint=dire, precision="fp32"),
]
assert detectzoo.load_detector("find").name == "find-hf default"
assert "lare2" in detectzoo.list_detectors("image")
for _ in range(2):  # The first run unloads them.
    results = evaluator.run(detectors, save_scores=True)
scores = {name: [row["score"] for row in result["samples"]] for name, result in results.items()}

@register_detector("redness")
class Redness(detectzoo.BaseDetector):
    modality = "image"
    def __init__(self, checkpoint_path=None, threshold=-3.0, **options):
        super().__init__(threshold=threshold, **options)
    def predict(self, path):
        red, _, blue = np.mean(Image.open(path).convert("RGB"), axis=(0, 1))
        return self._make_result(sign * (red - blue))

for sign in (-1, 1):  # A weight that no hash of the detector would see.
    app(["run", "--data", data, "--output", output, "--model=detectzoo:redness", "--test-on=ldm"],
        standalone_mode=False)

from pathlib import Path
from find_benchmark.detectzoo.scoring import ZooScorer
from find_hf.errors import UsageError

def refusal(name, **options):
    try:
        ZooScorer(name, "cpu", options)
    except UsageError as error:
        return str(error)

red, weights = Image.new("RGB", (8, 8), (10, 0, 0)), Path(output) / "weights.pth"
weights.write_bytes(b"a")
for threshold in (9, 11):
    scorer = ZooScorer("redness", "cpu", {"threshold": threshold, "checkpoint": str(weights)})
    assert (next(scorer.score_many([red])) > 0.5) == (threshold < 10)
assert "no option 'treshold'. It has: checkpoint_path, threshold" in refusal("redness", treshold=1)
assert "must be a number" in refusal("redness", threshold="high")
assert "There is no file" in refusal("redness", checkpoint="missing.pth")

def without_wavelets(name, **options):
    raise ModuleNotFoundError("No module named 'pkg_resources'")

detectzoo.load_detector = without_wavelets  # Nor may DetectZoo download anything.
assert "fails on import" in refusal("safe") and "find-hf convert" in refusal("fat_former")
refusal("univfd")
print(json.dumps(scores))
"""


def test_detectzoo_in_both_directions(genimage, tiny_model, pixel_model, tmp_path):
    second = save_tiny_model(tmp_path / "second", seed=1)
    options = dire.Options(backbone="test_resnet", pretrained=False, reconstruction_model=str(pixel_model), steps=2)
    for part in dire.build(options):
        part.save_pretrained(tmp_path / "dire")
    done = python("-c", DETECTZOO, genimage, tiny_model, second, tmp_path / "dire", tmp_path / "out")
    (scores,) = json_lines(done.stdout.splitlines()[-1])
    assert "univfd is faulty. It builds CLIP without QuickGELU" in done.stderr
    paths = [path for name in ("nature", "ai") for path in sorted((genimage / "ldm/val" / name).iterdir())]
    for name, model in {"find": tiny_model, "second": second, "dire": tmp_path / "dire"}.items():
        assert scores[name] == pytest.approx(list(Detector.load(model, precision="fp32").score_many(paths)), abs=1e-5)

    results = [
        result for result in read_results(tmp_path / "out") if result.header.detector.name == "detectzoo:redness"
    ]
    for result in results:
        assert all((row.score > 0.5) == row.label for row in result.rows())
        assert len({row.score for row in result.rows()}) == 11
    assert len(results) == 2


def test_the_example_of_adding_a_detector(genimage, tmp_path):
    page = (Path(__file__).parents[2] / "docs/adding-a-detector.md").read_text(encoding="utf-8")
    for name, code in re.findall(r"`([\w./]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(code)
    python(
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        tmp_path / "site",
        tmp_path,
    )
    command = re.search(r"^find-bench (run .*)$", page, re.MULTILINE)[1].replace("data/sample", str(genimage)).split()
    (tmp_path / "work").mkdir()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), *sys.path])}
    python("-m", "find_benchmark", *command, env=environment, cwd=tmp_path / "work")
    (output,) = (tmp_path / "work").glob("runs/*")
    results = [result for result in read_results(output) if result.header.detector.name == "small-cnn"]
    assert len(results) == 6
    model = next((output / "models").iterdir())
    detected = python(
        "-m", "find_hf", "detect", genimage / "ldm/val", "--model", model, "--format=jsonl", env=environment
    )
    (raw,) = (result for result in results if (result.header.test_subset, result.header.track) == ("ldm", "raw"))
    assert [row["score"] for row in json_lines(detected.stdout)] == pytest.approx(
        [row.score for row in raw.rows()], abs=1e-4
    )
