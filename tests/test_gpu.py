"""The CUDA paths. `benchmark/results/gpu.sh tests` runs them."""

import statistics

import numpy as np
import pytest
import torch
from cascades import PICTURES, cascade
from find_baselines.frequency import Decomposition, LocalStatistics
from helpers import TINY, picture, python, tiny_find, training_record, weights, write_classes
from learning import check_learning, check_resuming

from find_hf import Detector, NoiseAugmentingCollator
from find_hf.collator import Crops
from find_hf.errors import ImageError
from find_hf.noise import add_noised_copies

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU, and FIND_HF_TEST_GPU=1")

# A GPU's generator gives other numbers than a CPU's, so for a comparison both draw the noise on the CPU.
WITH_THE_CPUS_NOISE = """
import find_hf.cli, find_hf.collator as collator

def on_the_cpu(images, *rest, add=collator.add_noised_copies):
    noised, labels, seeds = add(images.cpu(), *rest)
    return noised.to(images.device), labels, seeds

collator.add_noised_copies = on_the_cpu
find_hf.cli.main()
"""


@pytest.mark.parametrize(
    ("precision", "compile", "tolerance"), [("fp32", False, 1e-5), ("bf16", False, 0.03), ("bf16", True, 0.03)]
)
def test_overlapped_batches_keep_order_and_scores(precision, compile, tolerance):
    images = [picture(seed) for seed in range(150)]
    expected = list(Detector.of(*tiny_find(), device="cpu", precision="fp32").score_many(images))
    detector = Detector.of(*tiny_find(), device="cuda", precision=precision, batch_size=16, compile=compile)
    scores = list(detector.score_many([*images[:40], b"", *images[40:]]))
    assert isinstance(scores.pop(40), ImageError) and scores == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("compile", [False, True])
def test_early_exits_give_the_cpus_scores(compile):
    expected = list(Detector.of(*cascade(), device="cpu", precision="fp32").score_many(PICTURES))
    detector = Detector.of(*cascade(), device="cuda", precision="fp32", batch_size=7, compile=compile)
    assert list(detector.score_many(PICTURES * 3)) == pytest.approx(expected * 3, abs=1e-3)


def test_the_default_recipe_trains(cli, tmp_path):
    data = write_classes(tmp_path / "data", 30, 30)
    done = cli("find-hf", "train", "--data", data, "--output", tmp_path / "model", "--device=cuda", *TINY)
    assert done.code == 0, done.err
    real, generated = (Detector.load(tmp_path / "model").score_many(data.glob(f"{n}/*")) for n in ("nature", "ai"))
    assert statistics.median(real) < 0.5 < statistics.median(generated)


def test_noise_is_made_on_the_device():
    grey = torch.full((2, 3, 64, 64), 128, dtype=torch.uint8, device="cuda")
    first, again = (add_noised_copies(grey, [0, 0], [1, 2])[0] for _ in range(2))
    assert first.is_cuda and torch.equal(first, again) and not torch.equal(first[2], first[3])
    assert float(first[2:].std()) == pytest.approx(49.5, abs=1)


def test_erasing_follows_its_seed_and_leaves_the_devices_generator_alone():
    collator = NoiseAugmentingCollator(kinds=(), erase=1, seed=0)
    grey = torch.full((3, 3, 64, 64), 128, dtype=torch.uint8, device="cuda")
    state = torch.cuda.get_rng_state()
    first, same, other = collator.finish(Crops(grey, [0, 0, 0], [1, 1, 2]))["pixel_values"]
    assert torch.equal(first, same) and not torch.equal(first, other)
    assert torch.equal(state, torch.cuda.get_rng_state())


def test_fp32_training_equals_the_cpus(genimage, tmp_path):
    """In TF32, which cuDNN uses for convolutions unless told otherwise, the weights drift further apart."""
    call = ["train", "--data", genimage, "--recipe=paper", "--backbone=test_resnet", "--no-pretrained"]
    call += ["--precision=fp32", "--epochs=1", "--set=optimizer.lr=0.1", "--set=augment.erase=0"]
    call += ["--workers=0", "--micro-batch=96"]
    for device in ("cpu", "cuda"):  # Each in its own process, since accelerate keeps its first device.
        python("-c", WITH_THE_CPUS_NOISE, *call, f"--device={device}", "--output", tmp_path / device)
    torch.testing.assert_close(weights(tmp_path / "cuda"), weights(tmp_path / "cpu"), atol=2e-5, rtol=1e-4)


def test_compiled_channels_last_training_learns(cli, genimage, tmp_path):
    check_learning(cli, genimage, tmp_path, "--compile", "--channels-last")


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_training_learns_and_resumes(cli, genimage, tmp_path, monkeypatch, precision):
    options = ["--precision", precision, "--workers=2"]
    check_learning(cli, genimage, tmp_path / "whole", *options)
    assert training_record(tmp_path / "whole")["precision"] == precision
    check_resuming(cli, genimage, tmp_path / "stopped", tmp_path / "whole", monkeypatch, *options)


@torch.no_grad()
def test_f3nets_dct_is_not_rounded_by_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    image = torch.from_numpy(np.array(picture(size=(75, 75)))).permute(2, 0, 1)[None] / 127.5 - 1
    for front, tolerance in ((Decomposition(75), 1e-5), (LocalStatistics(), 5e-3)):
        torch.testing.assert_close(front(image), front.cuda()(image.cuda()).cpu(), atol=tolerance, rtol=0)
