"""`run --dry-run`: the time follows each detector's arithmetic, and models count among the downloads."""

import json
import re
from pathlib import Path

import pytest
from find_benchmark.run import forecast, needs
from helpers import write_classes
from huggingface_hub import snapshot_download

from find_hf.storage.locating import resolve_model

TABLE_2 = Path(__file__).parents[2] / "benchmark/results/speed/table2.json"
OPERATIONS = {row["name"][:4]: row["operations"] for row in json.loads(TABLE_2.read_text())["detectors"]}


@pytest.fixture
def dry_run(cli, hub, tmp_path, monkeypatch):
    """On two subsets, each with 20 images to train on and 10 to test, where a ViT takes an hour for an image."""
    for seed, folder in enumerate(["adm/train", "glide/train", "adm/val", "glide/val"]):
        write_classes(tmp_path / "data" / folder, *[10 if "train" in folder else 5] * 2, seed=seed)
    monkeypatch.setitem(forecast.RATES, "cpu", (1 / 3600, 1 / 3600))

    def run(*options):
        places = ["--data", tmp_path / "data", "--output", tmp_path / "out"]
        done = cli("find-bench", "run", *places, "--track=raw", "--device=cpu", "--dry-run", *options)
        assert done.code == 0, done.err
        return done.out

    return run


def hours(text, what):
    return [float(time.replace(",", "")) for time in re.findall(rf"^{what} .* about (.*) h$", text, re.MULTILINE)]


def test_a_reconstruction_takes_its_own_time(dry_run):
    dire, lare2 = (OPERATIONS[name] / OPERATIONS["stoc"] for name in ("dire", "lare"))
    text = dry_run("--method", "find", "dire", "lare2", "--epochs=3")
    # Two models of a method share their test maps. LaRE² crops at random, so it reconstructs in every epoch.
    assert hours(text, "Score") == pytest.approx([20, 20, 20 + 20 * dire, 20, 20 + 20 * lare2, 20], rel=0.01)
    assert hours(text, "Train") == pytest.approx([60, 60, *[60 + 20 * dire] * 2, *[60 + 60 * lare2] * 2], rel=0.01)
    halved = dry_run("--method=dire", "--set=model.steps=10")
    assert hours(halved, "Score")[0] == pytest.approx(20 + 10 * dire, rel=0.01)


def test_a_larger_backbone_takes_longer_and_a_function_is_neither_run_nor_timed(dry_run, tmp_path):
    (tmp_path / "mine.py").write_text("raise SystemExit")
    text = dry_run("--method=univfd", "--train-on=adm", "--model", tmp_path / "mine.py:load")
    assert hours(text, "Score") == pytest.approx([20 * 162e9 / OPERATIONS["stoc"]], rel=0.02)  # ViT-L/14
    assert "20 images in 2 cells, at a speed that is unknown" in text


def test_models_that_are_not_cached_are_listed_and_not_fetched(dry_run, hub):
    default = resolve_model("default")
    backbone = default.config["backbone_source"]
    head = {path.name: path.read_bytes() for path in default.folder.iterdir() if path.is_file()}
    hub.add("model", "someone/head", head | {"head.safetensors": bytes(20_000_000)})
    hub.add("model", backbone["repo"], {backbone["file"]: bytes(3_000_000)}, backbone["revision"])
    hub.add("model", "timm/resnet50.tv_in1k", dict.fromkeys(needs.WEIGHT_FILES, bytes(5_000)))
    hub.add("model", "someone/sd", {"unet/diffusion_pytorch_model.safetensors": bytes(7_000), "all.ckpt": bytes(900)})
    options = ["--model=someone/head", "--method=dire", "--reconstruction-model=someone/sd"]
    listed = f"someone/head (20.0MB), {backbone['repo']} (3.00MB), timm/resnet50.tv_in1k (5.00kB)"
    assert f"no images, and these models: {listed}, someone/sd (7.00kB).\n" in dry_run(*options)
    assert {path for path, size in hub.sent if size} == {"config.json"}
    snapshot_download("someone/sd")
    assert f"{listed}.\n" in dry_run(*options)
    assert "stabilityai/sdxl-vae (size unknown)" in dry_run("--method=find", "--recipe=robust")
