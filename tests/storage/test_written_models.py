"""What the commands write loads as the docs say, and what cannot be loaded says what to do."""

import json
import shutil

import pytest
import timm
from helpers import picture, python, saved, write_classes
from safetensors.torch import save
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoModelForImageClassification, pipeline

from find_hf import Detector, FindImageProcessor
from find_hf.backbones import build_find
from find_hf.errors import UsageError
from find_hf.images.augment import add_grain
from find_hf.storage import locating
from find_hf.storage.loading import load_model

WITHOUT_THE_PACKAGE = """
import sys
sys.modules["find_hf"] = None
from PIL import Image
from transformers import AutoConfig, AutoImageProcessor, AutoModelForImageClassification

for folder in sys.argv[1:]:
    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=True)
    print(AutoConfig.from_pretrained(folder, trust_remote_code=True).model_type, len(processor(Image.new("L", (9, 9)))))
try:
    AutoModelForImageClassification.from_pretrained(sys.argv[1], trust_remote_code=True)
except OSError as error:
    print(error)
"""


@pytest.fixture
def head(cli, hub, tmp_path):
    """As `default` is shipped, and as earlier releases wrote heads: without code."""
    weights = save(timm.create_model("test_vit", num_classes=0).state_dict())
    hub.add("model", "timm/test_vit.r160_in1k", {"model.safetensors": weights})
    model, processor = build_find("test_vit", feature_blocks=[1, 2])
    model.head.weight.data.normal_(std=0.1)
    whole = saved(tmp_path / "whole", model, processor)
    assert cli("find-hf", "export", whole, "--format=head", "--output", tmp_path / "head").code == 0
    for path in (tmp_path / "head").glob("*.py"):
        path.unlink()
    return tmp_path / "head"


@pytest.mark.parametrize("command", ["calibrate", "train"])
def test_a_model_made_from_a_head_is_whole(cli, head, hub, tmp_path, command):
    data, output = write_classes(tmp_path / "data", 8, 8), tmp_path / "new"
    for seed in range(9):
        add_grain(picture(seed, (170, 170)), 8, seed).save(tmp_path / f"{seed}.png")
    options = {
        "calibrate": [*tmp_path.glob("*.png"), "--model", head, "--false-alarms=10%"],
        "train": ["--from", head, "--data", data, "--recipe=quick", "--epochs=1"],
    }
    done = cli("find-hf", command, *options[command], "--precision=fp32", "--output", output)
    assert done.code == 0, done.err
    hub.reset()
    expected = pytest.approx(Detector.load(output, precision="fp32").score(picture()), abs=1e-4)
    inputs = AutoImageProcessor.from_pretrained(output)(picture(), return_tensors="pt")
    assert AutoModelForImageClassification.from_pretrained(output)(**inputs).logits.softmax(1)[0, 1].item() == expected
    ranked = pipeline("image-classification", model=str(output), device="cpu")(picture())
    assert {row["label"]: row["score"] for row in ranked}["generated"] == expected
    assert cli("find-hf", "detect", tmp_path / "0.png", "--model", output).code == 0 and not hub.requests


def test_transformers_on_a_head_says_what_to_do(head, hub):
    hub.add("model", "user/head", {path.name: path.read_bytes() for path in head.iterdir()})
    for name in (str(head), "user/head"):
        for load in (AutoModelForImageClassification.from_pretrained, AutoModel.from_pretrained):
            with pytest.raises(OSError, match=r"pass find_hf\.pretrained"):
                load(name)
    with pytest.raises((OSError, ValueError), match=r"pass find_hf\.pretrained"):
        pipeline("image-classification", model=str(head), device="cpu")


def test_every_export_holds_the_code_that_it_names(cli, head, tmp_path):
    folders = [tmp_path / "exports" / format for format in ("head", "transformers", "onnx", "openvino")]
    expected = load_model(head)[1](picture()).pixel_values
    for folder in folders:
        assert cli("find-hf", "export", head, "--format", folder.name, "--output", folder).code == 0
        for name in ("config.json", "preprocessor_config.json"):
            classes = json.loads((folder / name).read_text())["auto_map"].values()
            assert classes and all((folder / f"{one.partition('.')[0]}.py").is_file() for one in classes)
        for loader in (FindImageProcessor, AutoImageProcessor):
            assert (loader.from_pretrained(folder)(picture()).pixel_values == expected).all()
        assert AutoConfig.from_pretrained(folder).id2label == {0: "real", 1: "generated"}
    *loaded, advice = python("-c", WITHOUT_THE_PACKAGE, *folders).stdout.splitlines()
    assert loaded == ["find 1"] * 4 and "find-hf export" in advice


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_an_export_for_another_runtime_is_refused_as_what_it_is(cli, tiny_model, hub, tmp_path, format):
    cli("find-hf", "export", tiny_model, "--format", format, "--output", folder := tmp_path / "export")
    hub.add("model", "user/export", {path.name: path.read_bytes() for path in folder.iterdir()})
    picture().save(tmp_path / "a.png")
    for model in (folder, "user/export"):
        done = cli("find-hf", "detect", tmp_path / "a.png", "--model", model)
        assert done.code == 2 and "is an ONNX or OpenVINO export" in done.err and "Pickle" not in done.err


def test_pickles_are_blamed_only_where_there_are_some(tiny_model, tmp_path):
    shutil.copy(tiny_model / "config.json", tmp_path)
    for name, reason in (("model.onnx", "No other kind"), ("pytorch_model.bin", "Pickled")):
        (tmp_path / name).touch()
        with pytest.raises(UsageError, match=reason):
            locating.resolve_model(tmp_path)


@pytest.mark.parametrize("name", ["defualt", "Default", "default@main", "a b/c", "./runs/x", "a/b/c", "runs/typo"])
def test_a_mistyped_name_lists_the_shipped_models(tiny_model, hub, tmp_path, monkeypatch, name):
    for shipped in ("default", "small"):
        shutil.copytree(tiny_model, tmp_path / shipped)
    (tmp_path / "__pycache__").mkdir()
    monkeypatch.setattr(locating, "_SHIPPED", tmp_path)
    with pytest.raises(UsageError, match=r"a shipped model: default, small\.$"):
        locating.resolve_model(name)
    assert bool(hub.requests) == (name == "runs/typo")
    assert locating.resolve_model("small") == locating.StoredModel("small", tmp_path / "small", False)
