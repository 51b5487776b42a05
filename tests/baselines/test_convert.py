"""`find-hf convert` on random checkpoints. The expected values are what the authors' code gave for the same ones.

Their commits: cnnspot ea0b562, commfor 5ec815f, dire 1f89fff, fatformer febc24c, ferretnet e92796c, npr 73cde1c,
rine 9b7fd58 and univfd 76a0e3e.
"""

import argparse
import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import released_weights as authors
import torch
from find_baselines import adm, base, npr
from find_baselines.processing import square_view
from helpers import picture
from timm.models.vision_transformer import checkpoint_filter_fn
from torchvision import transforms

from find_hf import Detector
from find_hf.methods import Release
from find_hf.storage.loading import load_model

IMAGES = [picture(0, (531, 517)), picture(1, (301, 150)), picture(2, (97, 65))]
UNIVFD = [-0.3347, 0.5595, 0.0128]


@pytest.fixture
def convert(cli, tmp_path, monkeypatch):
    """Saves a checkpoint and converts it. A tiny CLIP stands in for OpenAI's."""
    load_backbone = base.load_backbone

    def tiny_clip(name, pretrained, args):
        if "clip" not in name:
            return load_backbone(name, pretrained, args)
        clip, fields = load_backbone(
            name, False, args | {"embed_dim": 64, "depth": 3, "num_heads": 1, "patch_size": 56}
        )
        if pretrained:
            tower = authors.inside("visual", authors.drawn(authors.clip_tower(768)))
            clip.load_state_dict(checkpoint_filter_fn(tower, clip), strict=bool(args))
        return clip, fields

    def run(stored, method, *options, name="weights.pth"):
        (tmp_path / name).write_bytes(stored) if isinstance(stored, bytes) else torch.save(stored, tmp_path / name)
        done = cli("find-hf", "convert", tmp_path / name, "--method", method, "--output", tmp_path / "out", *options)
        done.folder = tmp_path / "out"
        assert done.folder.exists() == (done.code == 0), done.err
        return done

    monkeypatch.setattr(base, "load_backbone", tiny_clip)
    return run


def logits(done, images=IMAGES):
    assert done.code == 0, done.err
    return [result.margin for result in Detector.load(done.folder, precision="fp32").assess_many(images)]


def release(digest, generator):
    return Release("npr", "owner/name", "commit", "NPR.pth", digest, generator, "horses")


def record(done):
    return json.loads((done.folder / "config.json").read_text())["provenance"]


@pytest.mark.parametrize(
    ("method", "weights", "options", "expected"),
    [
        ("cnnspot", authors.resnet50, [], [1.3039, 3.0799, 4.9945]),
        ("commfor", authors.commfor, [], [-2.8261, -3.0373, -1.7641]),
        ("commfor", partial(authors.commfor, 224), [], [-2.8356, -3.1046]),
        ("npr", authors.npr, ["--trained-on=ProGAN"], [0.0899, 0.0918, 0.0914]),
        ("npr", authors.npr, ["--trained-on=sdv4"], [0.0889, 0.0920, 0.1116]),
        ("fatformer", authors.fatformer, [], [-0.1726, -0.1105, -0.1772]),
        ("ferretnet", authors.ferretnet, [], [-0.1419, -0.1469, -0.1442]),
        ("univfd", authors.univfd, [], UNIVFD),
        ("rine", authors.rine, [], [-0.1366, -0.1867, -0.1300]),
        ("rine", authors.rine, ["--trained-on=ldm"], [-0.2001]),
    ],
)
def test_the_authors_logits(convert, method, weights, options, expected):
    stored = {"model": authors.inside("module", weights()), "total_steps": 9, "args": argparse.Namespace(lr=1)}
    assert logits(convert(stored, method, *options), IMAGES[: len(expected)]) == pytest.approx(expected, abs=1e-4)


def test_a_clip_that_was_saved_with_univfds_layer_is_used(convert):
    tower = authors.inside("model.visual", authors.drawn(authors.clip_tower(768)))
    stored = tower | authors.inside("fc", authors.univfd()) | {"model.logit_scale": torch.ones(())}
    assert logits(convert({"model": stored}, "univfd")) == pytest.approx(UNIVFD, abs=1e-4)


def test_dire_carries_adm_with_it(convert, tmp_path, monkeypatch, caplog):
    tiny = {"sample_size": 16, "block_out_channels": [32, 32], "layers_per_block": 1, "attention_head_dim": 16}
    tiny |= {"down_block_types": adm.ADM["down_block_types"][2:4], "up_block_types": adm.ADM["up_block_types"][2:4]}
    for key, value in tiny.items():
        monkeypatch.setitem(adm.ADM, key, value)
    torch.save(authors.adm(), tmp_path / "adm.pt")
    done = convert(authors.resnet50(), "dire", "--reconstruction-model", tmp_path / "adm.pt", name="lsun_adm.pth")
    assert "JPEG" in caplog.text and record(done)["generators"] == []
    (tmp_path / "adm.pt").unlink()
    model, processor = load_model(done.folder)
    maps = model.error_maps(processor(IMAGES, return_tensors="pt").pixel_values)
    assert maps.sum((1, 2, 3)).tolist() == pytest.approx([47954, 50503, 47861], abs=15)


@pytest.mark.parametrize("size", [(224, 224), (301, 403), (225, 230)])
def test_ten_crops_are_torchvisions(size):
    ours, theirs = square_view(224, ten_crops=True).pixels(picture(size=size)), transforms.TenCrop(224)
    assert sorted(crop.tobytes() for crop in ours) == sorted(crop.tobytes() for crop in theirs(picture(size=size)))


def test_tiling_comes_before_the_crop():
    image = picture(size=(5, 20))
    assert np.array_equal(square_view(8, padding="tile").view(image), np.tile(image, (1, 2, 1))[6:14, 1:9])


@pytest.mark.parametrize(
    "options", [{"halving": True}, {"padding": "tile"}, {"ten_crops": True}, {"resize_whole": True}]
)
@pytest.mark.parametrize("size", [(1, 1), (60000, 1), (3, 5000)])
def test_any_shape_gives_a_whole_view(options, size):
    assert square_view(224, **options).pixels(picture(size=size)).shape[-3:] == (224, 224, 3)


@pytest.mark.parametrize(
    ("method", "weights", "name"),
    [
        ("npr", authors.npr, "NPR.pth"),
        ("cnnspot", authors.resnet50, "blur_jpg_prob0.5.pth"),
        ("fatformer", authors.fatformer, "fatformer_4class_ckpt.pth"),
        ("ferretnet", authors.ferretnet, "ferretnet-s-median-3.pth"),
        ("rine", authors.rine, "model_ldm_trainable.pth"),
    ],
)
@pytest.mark.parametrize("said", [[], ["sd14"]])
def test_a_releases_name_proves_nothing(convert, tmp_path, method, weights, name, said):
    def outcome(name):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        done = convert(weights(), method, *(f"--trained-on={generator}" for generator in said), name=name)
        if done.code:
            return None
        assert (record(done)["generators"], record(done)["converted_from"]["data"]) == (said, None)
        return (done.folder / "preprocessor_config.json").read_text()

    named = outcome(name)
    assert named == outcome("mine.pth") and (named is None) == (method == "npr" and not said)


def test_a_release_is_known_by_its_contents_under_any_name(convert, tmp_path, monkeypatch):
    torch.save(authors.npr(), path := tmp_path / "released.pth")
    blob = subprocess.check_output(["git", "hash-object", path], text=True).strip()
    monkeypatch.setattr(npr, "_RELEASES", [release("0" * 40, "adm"), release(blob, "progan")])
    refused = convert(path.read_bytes(), "npr", "--trained-on=sd14")
    assert refused.code == 2 and "trained it on progan" in refused.err
    done = convert(path.read_bytes(), "npr", name="NPR_GenImage_sdv4.pth")
    assert (record(done)["generators"], record(done)["converted_from"]["data"]) == (["progan"], "horses")
    view = load_model(done.folder)[1].view(IMAGES[0])
    assert np.array_equal(view, transforms.Resize((256, 256))(IMAGES[0]))


@pytest.mark.parametrize("other", ["max-3", "median-5"])
def test_a_ferretnet_named_for_another_filter_is_refused(convert, other):
    done = convert(authors.ferretnet(), "ferretnet", name=f"ferretnet-s-{other}.pth")
    assert done.code == 2 and f"its filter is {other}" in done.err


def test_nothing_is_claimed_of_unknown_weights(convert):
    done = convert(authors.ferretnet(), "ferretnet")
    assert record(done)["generators"] == [] and "--trained-on" in done.err


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_runs_no_code(convert, tmp_path):
    done = convert({"model": authors.univfd(), "extra": Touch(tmp_path / "ran")}, "univfd")
    assert done.code == 2 and "more than weights" in done.err and not (tmp_path / "ran").exists()


def ferretnet_with(**changes):
    return {name: value for name, value in (authors.ferretnet() | changes).items() if value is not None}


@pytest.mark.parametrize(
    ("stored", "arguments", "cause"),
    [
        (lambda: b"", ["npr"], "cannot be read"),
        (lambda: b"version https://git-lfs.github.com/spec/v1\n", ["npr"], "LFS pointer"),
        (lambda: b"PK\x03\x04 cut short", ["npr"], "cut short"),
        (lambda: [1, 2], ["npr"], "no state dict"),
        (authors.univfd, ["spec"], "These have one: cnnspot, commfor, dire, fatformer, ferretnet, npr, rine, univfd"),
        (authors.univfd, ["rine"], "not of this method"),
        (authors.univfd, ["fatformer"], "not of this method"),
        (authors.ferretnet, ["npr"], "missing"),
        (lambda: authors.drawn(authors.layer("x", 1, 1024)), ["univfd"], "not of this method"),
        (lambda: authors.drawn({"weight": (1, 1024), "bias": (1,)}), ["univfd"], "of another shape"),
        (lambda: ferretnet_with(**{"cbr1.1.running_var": None}), ["ferretnet"], "1 missing"),
        (lambda: ferretnet_with(gate=torch.ones(1)), ["ferretnet"], "1 unexpected, such as gate"),
        (lambda: ferretnet_with(**{"logit.1.bias": torch.tensor([np.nan])}), ["ferretnet"], "not finite"),
        (authors.ferretnet, ["ferretnet", "--reconstruction-model", __file__], "does not apply"),
        (authors.npr, ["npr"], "--trained-on progan"),
        (lambda: authors.rine(1024, 4), ["rine"], "--trained-on ldm"),
        (authors.univfd, ["dire"], "ADM"),
    ],
)
def test_refusals(convert, stored, arguments, cause):
    done = convert(stored(), *arguments)
    assert done.code == 2 and cause in done.err


def test_a_model_of_format_2_keeps_its_scores():
    folder = Path(__file__).parents[1] / "formats/v2/rine"
    assert Detector.load(folder, precision="fp32").score(IMAGES[0]) == pytest.approx(
        json.loads((folder / "expected.json").read_text())["score"], abs=1e-5
    )
