"""A head on a frozen backbone trains on features that are computed once."""

import pytest
import torch
from helpers import QUICK, TINY_ARGS, history, weights

from find_hf.data import open_data
from find_hf.methods import get_method
from find_hf.training import Hardware, Job, train
from find_hf.training.finetune.loop import Loop


def fit(method, data, output, **settings):
    model = {"backbone_args": TINY_ARGS, "image_size": 32, "pretrained": False}
    recipe = get_method(method).recipe("quick", {"model": model, "batch_size": 4} | settings)
    train(Job(method, recipe, open_data(data)), output, Hardware(workers=0, trackers=(), precision="fp32"))
    return output


@pytest.mark.parametrize("method", ["univfd", "rine"])
def test_with_a_draw_for_each_epoch_it_learns_what_it_would_from_pixels(method, genimage, tmp_path):
    kept, plain = (fit(method, genimage, tmp_path / str(draws), epochs=2, feature_draws=draws) for draws in (2, 0))
    torch.testing.assert_close(weights(kept), weights(plain))
    assert history(kept) == [pytest.approx(record) for record in history(plain)]


def test_further_epochs_run_no_backbone(genimage, tmp_path, monkeypatch):
    from find_baselines.base import FrozenBackboneModel

    seen, compute = [], FrozenBackboneModel.frozen_features
    monkeypatch.setattr(FrozenBackboneModel, "frozen_features", lambda m, x: seen.append(len(x)) or compute(m, x))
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
