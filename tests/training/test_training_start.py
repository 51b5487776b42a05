"""`train --from`, and telling whether a finished model answers a job."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import QUICK, TINY, picture, stock_vit, training_record, weights

from find_hf import Detector
from find_hf.data import open_data
from find_hf.methods import get_method
from find_hf.recipes import parse_overrides
from find_hf.recipes.finetune import FineTuneRecipe
from find_hf.training import Job, Start
from find_hf.training.job import TRAINERS

V1 = Path(__file__).parents[1] / "formats/v1"
FIND = get_method("find")
BARELY = ["--precision=fp32", "--epochs=1", "--set=optimizer.lr=1e-9", "--set=optimizer.head_lr=1e-9"]


def test_it_goes_on_from_the_models_weights_and_says_so(train, tmp_path):
    done = train(tmp_path / "next", "--from", V1 / "model", "--recipe=quick", *BARELY)
    torch.testing.assert_close(weights(tmp_path / "next"), weights(V1 / "model"), atol=1e-6, rtol=0)
    record, first = training_record(tmp_path / "next"), training_record(V1 / "model")
    start = record["started_from"]
    assert (start["model"], start["generators"], start["data_revision"]) == (
        "local:model",
        ["data"],
        first["data_revision"],
    )
    assert record["recipe"]["model"]["backbone_args"] == first["recipe"]["model"]["backbone_args"]
    assert "from local:model" in done.err and str(V1) not in json.dumps(record)

    again = train(tmp_path / "third", "--from", tmp_path / "next", "--epochs=1", "--precision=fp32")
    latest = training_record(tmp_path / "third")["started_from"]
    assert json.loads(again.out)["recipe"] == "quick" and latest["started_from"] == start
    assert latest["weights_sha256"] != start["weights_sha256"]
    before, after = weights(tmp_path / "next"), weights(tmp_path / "third")
    assert not torch.equal(before["head.weight"], after["head.weight"])
    assert torch.equal(before["backbone.patch_embed.proj.weight"], after["backbone.patch_embed.proj.weight"])


def test_a_model_may_be_replaced_by_its_continuation_and_keeps_its_licence(train, tmp_path):
    model = shutil.copytree(V1 / "model", tmp_path / "model")
    (model / "LICENSE").write_text("Research only")
    for output, extra in ((tmp_path / "next", []), (model, ["--overwrite"])):
        train(output, "--from", model, "--recipe=quick", *BARELY, *extra)
        assert (output / "LICENSE").read_text() == "Research only"
    assert training_record(model) == training_record(tmp_path / "next")


def test_fine_tuning_drops_the_calibration(train, tmp_path):
    train(tmp_path, "--from", V1 / "robust", "--recipe=quick", *BARELY)
    assert Detector.load(V1 / "robust").assess(picture()).probability is not None
    assert Detector.load(tmp_path).assess(picture()).probability is None


def test_a_probes_model_goes_on_with_robust():
    assert Start.locate(str(V1 / "robust")).recipe(None, {}).name == Start.locate("default").recipe(None, {}).name
    assert Start.locate("default").recipe(None, {}).name == "robust"


def test_a_baseline_keeps_its_frozen_backbone(train, tmp_path):
    train(tmp_path, "--from", V1 / "univfd", "--recipe=quick", "--epochs=1", "--precision=fp32")
    before, after = weights(V1 / "univfd"), weights(tmp_path)
    assert {name for name in before if not torch.equal(before[name], after[name])} == {"head.weight", "head.bias"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a --recipe"),
        (["--recipe=quick", "--backbone=resnet18"], "model.backbone does not apply with --from"),
        (["--recipe=quick", "--set=model.backbone_args.depth=3"], "model.backbone_args does not apply"),
        (["--method=univfd"], "a model of the method find"),
    ],
)
def test_wrong_calls(train, tmp_path, arguments, message):
    assert message in train(tmp_path, "--from", V1 / "model", *arguments, code=2).err


def test_another_kind_of_model_is_refused(train, tmp_path):
    for part in stock_vit("real", "fake"):
        part.save_pretrained(tmp_path / "vit")
    assert "is a vit" in train(tmp_path / "out", "--from", tmp_path / "vit", code=2).err


def v1_job(data=V1 / "data", **overrides):
    return Job("find", FIND.recipe(str(V1 / "recipe.toml"), overrides), open_data(data))


def test_a_model_of_an_earlier_release_answers_its_own_job_alone(tiny_model, tmp_path):
    job = v1_job()
    others = [
        v1_job(**{"augment.webp": 0.5}),  # A key that the release did not have.
        v1_job(**{"model.backbone_args.drop_rate": 0.1}),
        replace(job, seed=1),
        replace(job, start=Start.locate(str(tiny_model))),
    ]
    assert job.is_answered_by(V1 / "model") and not any(other.is_answered_by(V1 / "model") for other in others)
    assert not any(map(job.is_answered_by, [V1 / "robust", V1 / "univfd", tiny_model, tmp_path]))
    assert len({own.key() for own in [job, *others]}) == 5
    assert v1_job(shutil.copytree(V1 / "data", tmp_path / "moved")).key() == job.key()


def test_a_new_recipe_key_keeps_the_name_of_a_jobs_model(monkeypatch):
    class Later(FineTuneRecipe):
        mixup: float = 0.0

    job = v1_job()
    monkeypatch.setattr("find_hf.recipes.reading.FineTuneRecipe", Later)
    monkeypatch.setitem(TRAINERS, Later, TRAINERS[FineTuneRecipe])
    assert v1_job().key() == job.key() != v1_job(mixup=0.2).key()
    assert v1_job().is_answered_by(V1 / "model") and not v1_job(mixup=0.2).is_answered_by(V1 / "model")


def test_precision_and_folder_names_do_not_matter(train, genimage, tmp_path):
    train(tmp_path / "model", *QUICK, "--epochs=1", "--precision=bf16", "--generator=ldm")
    overrides = parse_overrides(option.removeprefix("--set=") for option in TINY[1:])
    recipe = FIND.recipe("quick", overrides | {"epochs": 1, "model.pretrained": False})
    moved = shutil.copytree(genimage / "ldm", tmp_path / "data/renamed")
    assert Job("find", recipe, open_data(moved.parent)).is_answered_by(tmp_path / "model")
    picture(99).save(moved / "train/ai/f000.png")
    assert not Job("find", recipe, open_data(moved.parent)).is_answered_by(tmp_path / "model")
