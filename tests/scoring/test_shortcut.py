"""`from_pretrained` and `pipeline` with the argument `runtime`."""

from copy import deepcopy

import pytest
import torch
from cascades import PICTURES, cascade
from helpers import saved, tiny_find
from transformers import AutoImageProcessor, AutoModel, AutoModelForImageClassification, pipeline

from find_hf import Detector
from find_hf.errors import UsageError
from find_hf.scoring.runtimes import precisions
from find_hf.scoring.runtimes.compiled import OpenVinoRuntime


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("cascade"), *cascade())


@pytest.fixture
def submitted(monkeypatch):
    """The number of images in each batch that OpenVINO is given, in fp32."""
    counts, submit = [], OpenVinoRuntime.submit
    monkeypatch.setattr(precisions, "has_bf16", lambda: False)
    monkeypatch.setattr(OpenVinoRuntime, "submit", lambda self, rows: counts.append(len(rows)) or submit(self, rows))
    return counts


def load(folder, **options):
    pixels = AutoImageProcessor.from_pretrained(folder)(PICTURES, return_tensors="pt").pixel_values
    return AutoModelForImageClassification.from_pretrained(folder, **options), pixels


@pytest.mark.parametrize("has_stages", [True, False])
def test_a_pipeline_gives_the_detectors_scores(folder, has_stages, submitted, tmp_path):
    folder = folder if has_stages else saved(tmp_path, *tiny_find())
    classify = pipeline("image-classification", model=str(folder), device="cpu", model_kwargs={"runtime": "openvino"})
    scores = [{row["label"]: row["score"] for row in rows}["generated"] for rows in classify(PICTURES, batch_size=5)]
    assert submitted == [5, 5, 2]
    exact = Detector.load(folder, runtime="torch", precision="fp32")
    assert scores == pytest.approx(list(exact.score_many(PICTURES)), abs=1e-4)


CHANGES = {
    "a written weight": lambda model, pixels: model.head.bias.add_(torch.tensor([0.0, 3.0])),
    "a replaced weight": lambda model, pixels: setattr(model.head, "std", model.head.std * 2),
    "another type": lambda model, pixels: model.double(),
    "a trainable weight": lambda model, pixels: model.head.requires_grad_(),
    "training": lambda model, pixels: model.train(),
    "pixels between bytes": lambda model, pixels: pixels.add_(0.005),
    "pixels beyond bytes": lambda model, pixels: pixels.mul_(3),
    "a gradient for the pixels": lambda model, pixels: pixels.requires_grad_(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_pytorch_takes_over_where_the_converted_model_would_be_wrong(folder, change, submitted):
    (quick, pixels), (plain, same) = load(folder, runtime="openvino"), load(folder)
    quick(pixels)
    CHANGES[change](quick, pixels)
    CHANGES[change](plain.requires_grad_(False), same)
    torch.testing.assert_close(quick(pixels).logits, plain(same).logits)
    assert submitted == [len(PICTURES)]


def test_the_model_can_be_copied_and_saved(folder, submitted, tmp_path):
    quick, pixels = load(folder, runtime="openvino")
    quick.save_pretrained(tmp_path)
    for other in (deepcopy(quick), AutoModelForImageClassification.from_pretrained(tmp_path)):
        torch.testing.assert_close(other(pixels).logits, quick(pixels).logits, atol=1e-3, rtol=1e-3)
    assert len(submitted) == 2 and "runtime" not in (tmp_path / "config.json").read_text()


def test_what_it_cannot_serve_is_refused(folder):
    with pytest.raises(UsageError, match="no argument that changes it"):
        load(folder, runtime="openvino", dtype="bfloat16")
    with pytest.raises(UsageError, match="must be one of"):
        load(folder, runtime="fast")
    with pytest.raises(UsageError, match="for a FIND classifier"):
        AutoModel.from_pretrained(folder, runtime="auto")
