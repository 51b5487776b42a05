"""A short training run with FIND's noise, and checks on it that serve a CPU and a GPU alike."""

import torch
from helpers import TINY, history, picture, training_record, weights

from find_hf import Detector
from find_hf.images.augment import add_grain
from find_hf.training.finetune.loop import Loop

# Erasing would put noise into real images, and colour jitter would hide the tint that tells the classes apart.
LEARNS = ["--recipe=quick", *TINY, "--epochs=16", "--set=augment.erase=0", "--set=augment.color_jitter=0"]
LEARNS += ["--set=optimizer.lr=1e-3", "--set=label_smoothing=0"]


def check_learning(cli, data, output, *options):
    done = cli("find-hf", "train", "--data", data, "--output", output, *LEARNS, *options)
    assert done.code == 0, done.err
    # A model that cannot tell a noised copy from its source stays above (2/3) ln 2 = 0.46.
    assert history(output)[-1]["train/epoch_loss"] < 0.3 and training_record(output)["recipe"]["noise"]["kinds"]
    real = [picture(900 + seed, (36, 36), tint=(0, 0, 90)) for seed in range(8)]
    detector = Detector.load(output, precision="fp32")
    assert sum(detector.score_many(real)) < sum(detector.score_many(add_grain(image, 50, 0) for image in real))


def check_resuming(cli, data, output, whole, monkeypatch, *options):
    """`whole` is the folder of the same run without a stop."""
    call, save = ["find-hf", "train", "--data", data, "--output", output, *LEARNS, *options], Loop._save

    def save_and_stop(loop):
        save(loop)
        raise SystemExit(9)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_save", save_and_stop)
        assert cli(*call).code == 9
    assert "Resuming" in cli(*call).err
    torch.testing.assert_close(weights(output), weights(whole), atol=1e-3, rtol=0)
