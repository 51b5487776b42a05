"""A model's figures on a named test: true of the shipped weights, and kept only while they hold."""

import json
import re
import shutil
from pathlib import Path

import pytest
import timm
from find_benchmark.run.results import read_results
from helpers import picture, saved, write_classes
from safetensors.torch import save

from find_hf import pretrained
from find_hf.backbones import build_find
from find_hf.images.augment import add_grain
from find_hf.storage.figures import Figures, read_figures, write_figures
from find_hf.storage.licensing import PLOT_FILE
from find_hf.storage.locating import FIGURES_FILE, resolve_model, shipped_names

ROOT = Path(__file__).parents[2]
FIGURES = Figures("my <own> split", generated=200, missed=14, real=400, flagged=6)


def figures_of(model):
    return read_figures(resolve_model(model))


@pytest.mark.parametrize("name", shipped_names())
def test_the_shipped_figures_are_the_stored_scores(name):
    model, results = resolve_model(name), read_results(ROOT / "benchmark/results/corpus.parquet")
    own = [one for one in results if (one.header.detector.weights_sha256, one.header.track) == (model.sha256, "raw")]
    rows = {row.id: row for result in own for row in result.rows()}.values()
    real, generated = ([row.score > 0.5 for row in rows if row.label == label] for label in (0, 1))
    found = read_figures(model)
    assert found == ("the test split of find-hf's corpus", len(generated), generated.count(False), len(real), sum(real))
    card = (model.folder / "README.md").read_text()
    assert f"missed {found.missed} of {found.generated}" in card and f"flagged {found.flagged} of {found.real}" in card


@pytest.mark.parametrize("name", shipped_names())
def test_the_readme_quotes_the_same_test(name):
    found, readme = figures_of(name), (ROOT / "README.md").read_text(encoding="utf-8")
    assert f"| {100 - 100 * found.missed / found.generated:.1f} [" in readme
    assert f"| {100 * found.flagged / found.real:.1f} [" in readme


@pytest.fixture
def measured(hub, tmp_path):
    weights = save(timm.create_model("test_vit", num_classes=0).state_dict())
    hub.add("model", "timm/test_vit.r160_in1k", {"model.safetensors": weights})
    model, processor = build_find("test_vit", feature_blocks=[1, 2])
    model.config.calibration = {"false_alarms": 0.04, "photographs": 99, "missed": 0.21}
    write_figures(FIGURES, folder := saved(tmp_path / "measured", model, processor))
    (folder / PLOT_FILE).write_text("<svg/>")
    return folder


def test_they_travel_through_exports_pretrained_and_the_hub(cli, measured, hub, tmp_path):
    head, whole = tmp_path / "head", tmp_path / "whole"
    cli("find-hf", "export", measured, "--format=head", "--output", head)
    cli("find-hf", "export", head, "--output", whole)
    assert cli("find-hf", "export", measured, "--output", measured, "--overwrite").code == 0
    hub.add("model", "user/whole", {path.name: path.read_bytes() for path in whole.iterdir()})
    assert [figures_of(model) for model in (head, whole, pretrained(head), measured, "user/whole")] == [FIGURES] * 5
    assert (whole / PLOT_FILE).read_text() == "<svg/>"


@pytest.mark.parametrize("command", ["calibrate", "train"])
def test_a_new_threshold_or_further_training_drops_them(cli, measured, tmp_path, command):
    for seed in range(9):
        add_grain(picture(seed, (170, 170)), 8, seed).save(tmp_path / f"{seed}.png")
    options = {
        "calibrate": [*tmp_path.glob("*.png"), "--model", measured, "--false-alarms=10%"],
        "train": ["--from", measured, "--data", write_classes(tmp_path / "data", 8, 8), "--recipe=quick", "--epochs=1"],
    }
    output = shutil.copytree(measured, tmp_path / "new", ignore=shutil.ignore_patterns(PLOT_FILE))
    assert cli("find-hf", command, *options[command], "--output", output, "--overwrite").code == 0
    assert not (output / FIGURES_FILE).exists() and not (output / PLOT_FILE).exists()


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "preprocessor_config.json"])
def test_any_other_change_of_the_model_voids_them(cli, measured, tmp_path, name):
    data = (measured / name).read_bytes()
    (measured / name).write_bytes(data + b" " if name.endswith("json") else data[:-4] + bytes([1, 0, 0, 0]))
    assert cli("find-hf", "export", measured, "--output", tmp_path / "new").code == 0
    assert figures_of(measured) is None and not (tmp_path / "new" / FIGURES_FILE).exists()


@pytest.mark.parametrize("damage", [{"real": 0}, {"missed": None}, {"flagged": "few"}, {"format_version": 2}, [], ""])
def test_a_file_that_cannot_be_read_is_passed_over(measured, damage):
    stored = json.loads((measured / FIGURES_FILE).read_text())
    (measured / FIGURES_FILE).write_text(json.dumps(stored | damage) if damage else str(damage))
    assert figures_of(measured) is None


def test_the_report_names_the_test_and_calls_nothing_else_one(cli, measured, tmp_path):
    def header(name):
        cli("find-hf", "detect", tmp_path / "a.png", "--model", measured, "--report", tmp_path / name)
        page = (tmp_path / name).read_text(encoding="utf-8")
        return " ".join(re.search(r"<header>.*</header>", page, re.DOTALL)[0].split())

    picture().save(tmp_path / "a.png")
    tested = header("tested.html")
    assert "On my &lt;own&gt; split, this model missed 7% of generated images (14 of 200)" in tested
    assert "flagged 1.5% of real ones (6 of 400)" in tested and not re.search("21%|4%|unknown", tested)
    assert re.search(r"<dt>Real</dt>[^/]*Local edits[^/]*are not looked for", tested)
    (measured / FIGURES_FILE).unlink()
    untested = header("untested.html")
    assert re.search("cross-validation on its own training images.* missed 21%", untested) and "test" not in untested
