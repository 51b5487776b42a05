"""What a release wrote must open in every later one. Never regenerate `formats/`: a new version gets a new folder."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from find_benchmark.analysis.boards import measure
from find_benchmark.run.results import read_results
from helpers import json_lines, weights

from find_hf import Detector

V1 = Path(__file__).parents[1] / "formats/v1"


def stored_scores():
    (result,) = (r for r in read_results(V1) if r.header.detector.kind == "model")
    return result, {row.id: row.score for row in result.rows()}


def test_a_model_gives_the_scores_stored_with_it():
    _, expected = stored_scores()
    scores = Detector.load(V1 / "model", precision="fp32").score_many(V1 / "data" / name for name in expected)
    assert list(scores) == pytest.approx(list(expected.values()), abs=1e-4) and len(expected) == 8


def test_a_baseline_gives_the_scores_stored_with_it():
    expected = json.loads((V1 / "univfd/expected.json").read_text())
    scores = Detector.load(V1 / "univfd", precision="fp32").score_many(V1 / "data" / name for name in expected)
    assert list(scores) == pytest.approx(list(expected.values()), abs=1e-4) and len(expected) == 8


def test_a_score_file_opens_whole():
    result, scores = stored_scores()
    (cell,) = measure([result])
    assert result.header.detector.training_record["recipe"]["name"] == "recipe.toml"
    assert (
        cell.metrics["accuracy"] == sum((score > 0.5) == name.startswith("fake") for name, score in scores.items()) / 8
    )


def test_a_checkpoint_resumes_to_its_model(cli, tmp_path):
    shutil.copy(V1 / "checkpoint.safetensors", tmp_path)
    options = ["--recipe", V1 / "recipe.toml", "--device=cpu", "--precision=fp32"]
    done = cli("find-hf", "train", "--data", V1 / "data", "--output", tmp_path, *options)
    assert "Resuming at step 2" in done.err
    torch.testing.assert_close(weights(tmp_path), weights(V1 / "model"), atol=1e-4, rtol=0)
    resumed, whole = (json_lines((folder / "metrics.jsonl").read_text()) for folder in (tmp_path, V1 / "model"))
    assert resumed == [pytest.approx(epoch, abs=1e-4) for epoch in whole] and len(whole) == 3


@pytest.fixture
def upgraded_recipe(tmp_path):
    """The recipe file after the changelog's upgrade step."""
    (tmp_path / "recipe.toml").write_text((V1 / "robust/recipe.toml").read_text().replace("epochs", "draws"))
    return tmp_path / "recipe.toml"


def test_an_earlier_robust_checkpoint_still_refuses_the_users_own_changes(cli, tmp_path, upgraded_recipe):
    run = shutil.copytree(V1 / "robust/unfinished", tmp_path / "run")
    call = ["find-hf", "train", "--data", V1 / "data", "--output", run, "--recipe", upgraded_recipe]
    refused = cli(*call, "--set=augment.downscale=0.5")
    assert refused.code == 2 and "recipe.augment.downscale" in refused.err
    assert "Resuming" not in cli(*call, "--set=augment.downscale=0.5", "--overwrite").err
    assert json.loads((run / "config.json").read_text())["provenance"]["recipe"]["probe"]["view_weight"] == 1


def test_a_calibrated_model_and_its_checkpoint_give_the_stored_scores(cli, tmp_path, upgraded_recipe):
    resumed = shutil.copytree(V1 / "robust/unfinished", tmp_path / "run")
    options = ["--recipe", upgraded_recipe, "--device=cpu", "--precision=fp32"]
    assert "Resuming" in cli("find-hf", "train", "--data", V1 / "data", "--output", resumed, *options).err
    expected = json.loads((V1 / "robust/expected.json").read_text())
    for model, tolerance in ((V1 / "robust", 1e-4), (resumed, 1e-2)):
        found = Detector.load(model, precision="fp32").assess_many(V1 / "data" / name for name in expected)
        assert [[one.score, one.probability] for one in found] == [
            pytest.approx(pair, abs=tolerance) for pair in expected.values()
        ]


def test_an_unfinished_cascade_goes_on_with_its_own_recipe(cli, tmp_path):
    run = shutil.copytree(V1.parent / "v2/robust", tmp_path / "run", ignore=shutil.ignore_patterns("*.toml"))
    options = ["--recipe", V1.parent / "v2/robust/recipe.toml", "--device=cpu", "--precision=fp32"]
    assert "Resuming" in cli("find-hf", "train", "--data", V1 / "data", "--output", run, *options).err
    recipe = json.loads((run / "config.json").read_text())["provenance"]["recipe"]
    assert (recipe["draws"], recipe["probe"]["recompress"], recipe["probe"]["twin_share"]) == (3, False, 0.26)


@pytest.mark.parametrize("version", ["v2", "v3", "v4"])
def test_a_cascade_gives_the_scores_stored_with_it_and_can_be_taught(cli, tmp_path, version):
    model = V1.parent / version / "cascade"
    expected = json.loads((model / "expected.json").read_text())
    scores = Detector.load(model, precision="fp32").score_many(V1 / "data" / name for name in expected)
    assert list(scores) == pytest.approx(list(expected.values()), abs=1e-4) and len(expected) == 8
    taught = cli("find-hf", "train", "--from", model, "--data", V1 / "data", "--output", tmp_path)
    assert "val/new_accuracy" in json.loads(taught.out)


@pytest.mark.parametrize("version", ["v3", "v4"])
def test_a_cascade_keeps_the_views_that_it_was_stored_with(version):
    """The page is a gradient, with two pictures and a wide-gamut profile."""
    folder = V1.parent / "v4"
    found = Detector.load(V1.parent / version / "cascade", precision="fp32").assess(folder / "page.jpg")
    expected = json.loads((folder / "page.json").read_text())[version]
    assert (
        found.margin == pytest.approx(expected["margin"], abs=1e-4) and list(found.region or []) == expected["region"]
    )
