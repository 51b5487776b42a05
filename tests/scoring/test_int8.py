"""Scoring in 8 bits, and when `auto` chooses it."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from cascades import PICTURES, cascade
from helpers import TINY_ARGS, picture, saved, tiny_find
from PIL import Image
from sklearn.linear_model import Ridge

from find_hf import Detector
from find_hf.backbones import build_find
from find_hf.errors import ConversionError
from find_hf.model.heads_find import NEVER
from find_hf.scoring.rounding import RoundedForScoring, RoundedForTraining, rounding_patches
from find_hf.scoring.runtimes import conversion, precisions
from find_hf.scoring.runtimes.networks import FromBytes
from find_hf.storage import cache
from find_hf.storage.locating import resolve_model, shipped_names

TINTS = np.linspace(-40, 40, 200).round()
TINTED = [picture(seed, (70, 60), (tint, 0, -tint)) for seed, tint in enumerate(TINTS)]


@torch.no_grad()
def fitted_cascade():
    """Each stage learns the tint. Random stages disagree, so a tiny error can hand an image to an opposite score."""
    model, processor = cascade()
    pixels, head = processor(TINTED, return_tensors="pt").pixel_values, model.head
    model.fit_statistics([pixels])
    features, undecided = model.features(pixels), torch.ones(len(TINTED), dtype=torch.bool)
    head.weight.zero_()
    for stage, width in enumerate(head.widths):
        head.hidden.networks[stage]["outer"].mul_(0.02)
        rest = TINTS / 10 - head.margin(stage, features).numpy()
        fit = Ridge(50, fit_intercept=False).fit(head.standardise(features)[:, :width], rest)
        head.weight[stage, :width] = torch.from_numpy(fit.coef_)
    for stage, bound in enumerate((2, 1.5, 1)):
        head.bounds[stage] = torch.tensor([-bound, bound])
        room = bound - head.margin(stage, features).abs()
        # Some images leave here, some go on, and some get a blend of the two, where errors are largest.
        assert set(torch.bucketize(room[undecided], torch.tensor([-0.25, 0])).tolist()) == {0, 1, 2}
        undecided &= room > 0
    return model, processor


def scores(folder, precision, images=TINTED):
    return np.array(list(Detector.load(folder, device="cpu", precision=precision).score_many(images)))


@pytest.mark.parametrize("build", [tiny_find, fitted_cascade])
def test_every_score_is_close_and_independent_of_the_other_files(tmp_path, build):
    folder = saved(tmp_path, *build())
    together, exact = scores(folder, "int8"), scores(folder, "fp32")
    errors = np.abs(together - exact)
    assert np.ptp(exact) > 0.3 and 1e-4 < np.quantile(errors, 0.75) < 0.025 and errors.max() < 0.05
    assert scores(folder, "int8", [Image.effect_noise((64, 64), 200), TINTED[4]])[1] == together[4]


def test_a_backbone_that_is_no_vit_is_refused_and_still_runs_in_floats(cli, tmp_path):
    folder = saved(tmp_path / "model", *build_find("test_resnet", pretrained=False))
    PICTURES[0].save(tmp_path / "a.png")
    call = ["find-hf", "detect", tmp_path / "a.png", "--model", folder, "--runtime=openvino"]
    refused = cli(*call, "--precision=int8")
    assert refused.code == 2 and "int8 needs a ViT" in refused.err
    assert cli(*call, "--precision=fp32").code == 0


def test_each_image_leaves_at_the_same_exit_as_in_floats(tmp_path):
    folder = saved(tmp_path, *fitted_cascade())
    rounded, exact = (
        np.array([found.stopped_early for _, found in Detector.load(folder, precision=precision).examine(TINTED)])
        for precision in ("int8", "fp32")
    )
    assert 0.1 < exact.mean() < 0.9 and (rounded == exact).mean() > 0.95


@pytest.mark.parametrize("args", [{}, {"qkv_bias": False}, {"init_values": 0.5}, {"qk_norm": True}])
@torch.no_grad()
def test_scoring_rounds_more_finely_than_training(args):
    torch.manual_seed(0)
    model, processor = build_find(pretrained=False, backbone_args=TINY_ARGS | args)
    for parameter in model.eval().parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.2)
    pixels, found = processor(PICTURES, return_tensors="pt").pixel_values, []
    for kind in (RoundedForScoring, RoundedForTraining):
        own = deepcopy(model)
        with rounding_patches(own.backbone, kind):
            exact = own.features(pixels)
        found.append(own.features(pixels))
    assert 0 < (found[0] - exact).norm() < 0.85 * (found[1] - exact).norm() < 0.04 * exact.norm()


@pytest.mark.parametrize("seed", range(5))
def test_no_two_products_can_overflow_sixteen_bits(seed):
    torch.manual_seed(seed)
    layer = torch.nn.Linear(64, 200).requires_grad_(False)
    kernel = RoundedForScoring(layer, torch.randn(64), torch.rand(64)).kernel.int().view(200, 32, 2)
    for sign in (1, -1):
        assert 120 * 255 < 255 * (sign * kernel).clamp_min(0).sum(-1).max() < 2**15


def test_a_fault_in_the_last_stage_is_noticed_at_the_start(tmp_path, monkeypatch):
    def broken(self, stage, *inputs, right=FromBytes._stage):
        logits, *rest = right(self, stage, *inputs)
        return logits if rest else logits * 1000, *rest

    monkeypatch.setattr(cache, "HF_ASSETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(FromBytes, "_stage", broken)
    model, processor = cascade()
    with torch.no_grad():  # Only one of the fixed examples gets past the first exit.
        features = model.features(processor(list(conversion._fixed_images()), return_tensors="pt").pixel_values)
        model.head.bounds[:] = torch.tensor([-NEVER, NEVER])
        model.head.bounds[0, 0] = model.head.margin(0, features).max() - 1e-3
    folder = saved(tmp_path / "model", model, processor)
    for _ in ("converting", "from the cache"):
        with pytest.raises(ConversionError, match="In int8, OpenVINO gives other scores"):
            Detector.load(folder, precision="int8")


@pytest.mark.parametrize(
    ("bf16", "x86", "for_shipped", "for_others"),
    [(True, True, "bf16", "bf16"), (False, True, "int8", "fp32"), (False, False, "fp32", "fp32")],
)
def test_what_auto_chooses(tiny_model, monkeypatch, bf16, x86, for_shipped, for_others):
    monkeypatch.setattr(precisions, "has_bf16", lambda: bf16)
    monkeypatch.setattr(precisions, "is_x86", lambda: x86)
    chosen = [precisions.choose_precision("auto", resolve_model(model)) for model in (*shipped_names(), tiny_model)]
    assert chosen == [*[for_shipped] * len(shipped_names()), for_others]
