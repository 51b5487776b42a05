"""Scoring in 8 bits, and when `auto` chooses it."""

import os
import platform

import numpy as np
import pytest
import torch
from cascades import PICTURES, cascade
from cpuinfo import get_cpu_info
from helpers import TINY_ARGS, picture, python, saved, tiny_find
from PIL import Image
from sklearn.linear_model import Ridge

from find_hf import Detector
from find_hf.backbones import build_find
from find_hf.errors import ConversionError
from find_hf.model.heads_find import NEVER
from find_hf.scoring.runtimes import conversion, precisions
from find_hf.scoring.runtimes.quantising import balancing
from find_hf.storage import cache
from find_hf.storage.locating import resolve_model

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
@pytest.mark.parametrize(("rounded", "worst"), [("weights", 0.05), ("weights and inputs", 0.1)])
def test_every_score_is_close_and_independent_of_the_other_files(tmp_path, monkeypatch, build, rounded, worst):
    if rounded == "weights":
        monkeypatch.setattr(precisions, "has_vnni", lambda: False)
    elif not precisions.has_vnni():
        pytest.skip("OpenVINO rounds the inputs only on a processor with VNNI")
    folder = saved(tmp_path, *build())
    together, exact = scores(folder, "int8"), scores(folder, "fp32")
    errors = np.abs(together - exact)
    assert np.ptp(exact) > 0.3 and 1e-4 < np.quantile(errors, 0.75) < worst / 2 and errors.max() < worst
    assert scores(folder, "int8", [Image.effect_noise((64, 64), 200), TINTED[4]])[1] == together[4]


def test_a_backbone_that_is_no_vit_is_refused_and_still_runs_in_floats(cli, tmp_path):
    folder = saved(tmp_path / "model", *build_find("test_resnet", pretrained=False))
    PICTURES[0].save(tmp_path / "a.png")
    call = ["find-hf", "detect", tmp_path / "a.png", "--model", folder, "--runtime=openvino"]
    refused = cli(*call, "--precision=int8")
    assert refused.code == 2 and "int8 needs a ViT" in refused.err
    assert cli(*call, "--precision=fp32").code == 0


@pytest.mark.parametrize("args", [{}, {"qkv_bias": False}, {"init_values": 0.5}, {"qk_norm": True}])
@torch.no_grad()
def test_balancing_centres_the_class_token_and_changes_no_feature(args):
    torch.manual_seed(0)
    model, processor = build_find(pretrained=False, backbone_args=TINY_ARGS | args)
    for parameter in model.eval().parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.2)
    pixels, seen = processor(PICTURES, return_tensors="pt").pixel_values, []
    before = model.features(pixels)
    with balancing(model.backbone):
        model.features(pixels)
    model.backbone.blocks[0].norm2.register_forward_hook(lambda _, __, tokens: seen.append(tokens[:, 0].mean(0)))
    torch.testing.assert_close(model.features(pixels), before, atol=1e-4, rtol=1e-4)
    assert seen[0].abs().max() < 1e-4


def test_a_fault_in_the_last_stage_is_noticed_at_the_start(tmp_path, monkeypatch):
    def broken(graph):
        ops = conversion.ov.opset13
        last = [node for node in graph.get_ordered_ops() if node.get_type_name() == "MVN"][-1]
        readers = last.output(0).get_target_inputs()
        wrong = ops.multiply(last, ops.constant(1000, conversion.ov.Type.f32))
        for reader in readers:
            reader.replace_source_output(wrong.output(0))
        return graph

    monkeypatch.setattr(cache, "HF_ASSETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(conversion, "round_weights", broken)
    model, processor = cascade()
    with torch.no_grad():  # Only a few of the fixed examples get past the first exit.
        features = model.features(processor(list(conversion._fixed_images()), return_tensors="pt").pixel_values)
        model.head.bounds[:] = torch.tensor([-NEVER, NEVER])
        model.head.bounds[0, 0] = model.head.margin(0, features).quantile(0.9)
    folder = saved(tmp_path / "model", model, processor)
    for _ in ("converting", "from the cache"):
        with pytest.raises(ConversionError, match="In int8, OpenVINO gives other scores"):
            Detector.load(folder, precision="int8")


@pytest.mark.parametrize(
    ("bf16", "vnni", "for_default", "for_others"),
    [(True, True, "bf16", "bf16"), (False, True, "int8", "fp32"), (False, False, "fp32", "fp32")],
)
def test_what_auto_chooses(tiny_model, monkeypatch, bf16, vnni, for_default, for_others):
    monkeypatch.setattr(precisions, "has_bf16", lambda: bf16)
    monkeypatch.setattr(precisions, "has_vnni", lambda: vnni)
    chosen = [precisions.choose_precision("auto", resolve_model(model)) for model in ("default", tiny_model)]
    assert chosen == [for_default, for_others]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="VNNI is an extension of x86")
def test_vnni_is_found_where_the_processor_has_it_and_not_when_it_is_switched_off():
    assert precisions.has_vnni() == any("vnni" in flag for flag in get_cpu_info()["flags"])
    code = "from find_hf.scoring.runtimes.precisions import has_vnni; print(has_vnni())"
    assert python("-c", code, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}).stdout == "False\n"
