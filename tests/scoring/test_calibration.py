"""Operating points, probabilities and the `uncertain` label."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import json_lines, picture, stock_vit
from hypothesis import given, strategies as st
from PIL import Image
from transformers import pipeline

from find_hf import Detector
from find_hf.images import open_image
from find_hf.images.augment import add_grain
from find_hf.images.photographs import photograph
from find_hf.scoring.assessment import reason_for_doubt, sigmoid
from find_hf.scoring.calibration import operating_point, photographs_needed, probability_curve


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photographs")
    for seed in range(39):
        add_grain(picture(seed, (100, 100)), 8, seed).save(folder / f"{seed}.png")
    return folder


@given(st.floats(0.01, 0.4), st.integers(0, 60), st.integers(0, 99))
def test_a_further_photograph_is_flagged_no_more_often_than_asked(rate, more, seed):
    """Over all ways of choosing which of them is the further one."""
    margins = np.random.default_rng(seed).normal(size=photographs_needed(rate) + more + 1)
    flagged = sum(margin > operating_point(np.delete(margins, i), rate) for i, margin in enumerate(margins))
    assert rate * len(margins) - 1 < flagged <= rate * len(margins) + 1e-6


def test_the_probability_assumes_even_odds_whatever_the_counts():
    rng = np.random.default_rng(0)
    margins, labels = np.r_[rng.normal(-3, 1, 9000), rng.normal(-1, 1, 1000)], np.repeat([0, 1], [9000, 1000])
    assert probability_curve(margins, labels) == pytest.approx({"slope": 2, "intercept": 4, "prior": 0.5}, rel=0.08)
    few = probability_curve(np.array([-1.0, 1.0]), np.array([0, 1]))
    assert sigmoid(few["slope"] + few["intercept"]) == pytest.approx(2 / 3, abs=0.01)


@pytest.mark.parametrize("kind", ["find", "baseline", "other"])
def test_the_command_and_the_pipeline_share_the_new_operating_point(cli, stack_model, photographs, tmp_path, kind):
    model = {"find": stack_model, "baseline": Path(__file__).parents[1] / "formats/v1/univfd"}.get(
        kind, tmp_path / "vit"
    )
    for part in stock_vit("fake", "real") if kind == "other" else ():
        part.save_pretrained(model)
    options = ["--model", model, "--false-alarms=10%", "--precision=fp32", "--output", tmp_path / "new"]
    summary = json.loads(cli("find-hf", "calibrate", photographs, *options).out)
    detected = cli("find-hf", "detect", photographs, "--model", tmp_path / "new", "--format=jsonl", "--precision=fp32")
    rows = json_lines(detected.out)
    flagged = [row["score"] > 0.5 for row in rows]
    assert 2 <= sum(flagged) == summary["flagged_now"] <= 3 and summary["false_alarms_upper"] > 0.1
    piped = pipeline("image-classification", model=str(tmp_path / "new"), device="cpu")([row["path"] for row in rows])
    assert [ranked[0]["label"] != "real" for ranked in piped] == flagged


def test_it_says_what_the_new_operating_point_still_catches(cli, tiny_model, photographs, tmp_path):
    (fakes := tmp_path / "fakes").mkdir()
    for seed in range(100, 140):
        picture(seed, (128, 128)).save(fakes / f"{seed}.png")
    options = ["--model", tiny_model, "--false-alarms=40%", "--precision=fp32", "--generated", fakes]
    summary = json.loads(cli("find-hf", "calibrate", photographs, *options, "--output", tmp_path / "new").out)
    before, now = (
        sum(score > 0.5 for score in Detector.load(model, precision="fp32").score_many(fakes.iterdir()))
        for model in (tiny_model, tmp_path / "new")
    )
    assert [summary[key] for key in ("generated", "caught_before", "caught_now")] == [40, before, now] and before != now


def test_recalibrating_leaves_probabilities_as_they_were(cli, tiny_model, photographs, tmp_path):
    old = shutil.copytree(tiny_model, tmp_path / "old")
    config = json.loads((old / "config.json").read_text())
    config["calibration"] = {"probability": {"slope": 2.0, "intercept": 0.5, "prior": 0.5}}
    (old / "config.json").write_text(json.dumps(config))
    cli("find-hf", "calibrate", photographs, "--model", old, "--false-alarms=0.05", "--output", tmp_path / "new")
    before, after = (Detector.load(tmp_path / name, precision="fp32").assess(picture()) for name in ("old", "new"))
    assert before.probability == pytest.approx(sigmoid(2 * before.margin + 0.5))
    assert after.probability == pytest.approx(before.probability, abs=1e-5)
    assert after.prior == 0.5 and after.score != pytest.approx(before.score, abs=0.01)


@pytest.mark.parametrize(
    ("rate", "message"),
    [("0.01", "at least 99, and there are 41 files"), ("2.4%", "39 different"), ("5", "0.01 or 1%"), ("nan", "share")],
)
def test_too_few_photographs_are_refused(cli, tiny_model, photographs, tmp_path, rate, message):
    shutil.copy(photographs / "0.png", tmp_path / "copy.png")
    Image.new("RGB", (99, 99)).save(tmp_path / "blank.png")
    options = ["--model", tiny_model, "--false-alarms", rate, "--precision=fp32"]
    done = cli("find-hf", "calibrate", photographs, tmp_path, *options, "--output", tmp_path / "new")
    assert done.code == 2 and message in done.err and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (picture(size=(64, 64)), "too small"),
        (picture(size=(4000, 20)), "too small"),
        (Image.new("RGB", (800, 600), "white"), "too flat"),
        (add_grain(Image.new("RGB", (800, 600), (240, 238, 230)), 1.5, 0), "too flat"),
        (Image.linear_gradient("L").convert("RGB"), "too flat"),
        (open_image(photograph("flower")).resize((128, 128)), None),
    ],
)
def test_icons_and_blank_pages_are_uncertain(image, reason):
    assert str(reason_for_doubt(image, None, None)).startswith(str(reason))


def test_an_uncertain_image_keeps_its_score(cli, stack_model, tmp_path):
    picture(size=(16, 16)).save(tmp_path / "icon.png")
    sparse = Image.new("RGB", (400, 400), "white")
    sparse.paste(picture(size=(60, 60)), (10, 10))
    sparse.save(tmp_path / "object in a corner.png")
    done = cli("find-hf", "detect", tmp_path, "--model", stack_model, "--format=jsonl")
    icon, other = json_lines(done.out)
    assert done.code == 0 and icon["label"] == "uncertain" and "16 x 16" in icon["reason"] and 0 < icon["score"] < 1
    assert other["label"] != "uncertain" and "reason" not in other
