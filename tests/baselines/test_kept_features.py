"""A head on a frozen backbone trains on features that are computed once."""

import pytest
import torch
from find_baselines import frozen, rine, univfd
from find_benchmark.run.results import read_results
from helpers import QUICK, TINY_ARGS, history, weights, write_classes

from find_hf import Detector
from find_hf.data import open_data
from find_hf.methods import get_method
from find_hf.training import Hardware, Job, train
from find_hf.training.finetune.loop import Loop

SMALL = {"backbone_args": TINY_ARGS, "image_size": 32, "pretrained": False}


@pytest.fixture
def seen(monkeypatch):
    """The size of each batch that goes through a backbone."""
    sizes, compute = [], frozen._class_tokens
    monkeypatch.setattr(frozen, "_class_tokens", lambda vit, pixels: sizes.append(len(pixels)) or compute(vit, pixels))
    return sizes


def fit(method, data, output, **settings):
    recipe = get_method(method).recipe("quick", {"model": SMALL, "batch_size": 4, "feature_draws": 1} | settings)
    train(Job(method, recipe, open_data(data)), output, Hardware(workers=0, trackers=(), precision="fp32"))
    return output


@pytest.mark.parametrize("method", ["univfd", "rine"])
def test_with_a_draw_for_each_epoch_it_learns_what_it_would_from_pixels(method, genimage, tmp_path):
    kept, plain = (fit(method, genimage, tmp_path / str(draws), epochs=2, feature_draws=draws) for draws in (2, 0))
    torch.testing.assert_close(weights(kept), weights(plain))
    assert history(kept) == [pytest.approx(record) for record in history(plain)]


def test_further_epochs_run_no_backbone(genimage, tmp_path, seen):
    fit("univfd", genimage, tmp_path / "one", epochs=1, feature_draws=0)
    in_one_epoch = sum(seen)
    records = history(fit("univfd", genimage, tmp_path / "six", epochs=6, feature_draws=1))
    assert sum(seen) == 2 * in_one_epoch >= 64
    assert len(records) == 6 and records[-1]["train/epoch_loss"] < records[0]["train/epoch_loss"]


def test_a_resumed_run_ends_with_the_same_weights(genimage, tmp_path, monkeypatch):
    whole, save = fit("rine", genimage, tmp_path / "whole", epochs=3), Loop._save

    def save_and_stop(loop):
        save(loop)
        if loop.progress.history and loop.progress.epoch_losses:  # Within the second epoch.
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "_save", save_and_stop)
        patch.setattr(Loop, "_checkpoint_due", lambda _: True)
        fit("rine", genimage, tmp_path / "out", epochs=3)
    resumed = fit("rine", genimage, tmp_path / "out", epochs=3)
    torch.testing.assert_close(weights(resumed), weights(whole), atol=0, rtol=0)
    assert history(resumed) == history(whole)


def test_a_backbone_that_learns_is_refused(cli, genimage, tmp_path):
    done = cli("find-hf", "train", "--data", genimage, "--output", tmp_path / "out", *QUICK, "--set=feature_draws=1")
    assert done.code == 2 and "backbone is frozen" in done.err


def test_detectors_on_one_backbone_share_a_pass_over_the_test_images(cli, tmp_path, seen):
    data, models = write_classes(tmp_path / "data/val", 3, 2, seed=77).parent, {}
    for name, method in (("probe", univfd), ("blocks", rine), ("other", univfd)):
        models[name], processor = method.build(method.Options(**SMALL))
        if name == "blocks":
            own = {k: v for k, v in models["probe"].backbone.state_dict().items() if not k.startswith("head.")}
            models[name].backbone.load_state_dict(own)
        for part in (models[name], processor):
            part.save_pretrained(tmp_path / name)
    call = ["--data", data, "--output", tmp_path / "out", "--track=raw", "--model", *(tmp_path / n for n in models)]
    assert cli("find-bench", "run", *call).code == 0 and sum(seen) == 2 * 5
    for result in read_results(tmp_path / "out"):
        if (name := result.header.detector.name) in models:
            alone = Detector.load(tmp_path / name).score_many(str(data / row.id) for row in result.rows())
            assert [row.score for row in result.rows()] == pytest.approx(list(alone), abs=1e-5)
    assert sum(seen) == 5 * 5  # Outside a run, nothing is kept or reused.


def test_univfd_reads_the_backbones_own_output():
    model, pixels = univfd.build(univfd.Options(**SMALL))[0].eval(), torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(model.frozen_features(pixels), model.backbone(pixels))
