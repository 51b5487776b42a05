import io
from collections import Counter

import numpy as np
import pytest
from find_benchmark.run import track_files
from find_benchmark.run.results import read_results
from find_benchmark.run.tracks import GROUPS, TRACKS, Track
from helpers import picture, write_classes
from PIL import Image, JpegImagePlugin
from scipy.ndimage import gaussian_filter

from find_hf import Detector
from find_hf.data import open_data
from find_hf.images import encode, open_image

PICTURE = picture(size=(400, 300))


def through(track, image=PICTURE, label=0, crop=None, format="PNG", **options):
    return TRACKS[track].apply({"image": encode(image, format, **options), "label": label, "id": "a"}, crop)


def header(data):
    image = Image.open(io.BytesIO(data))
    return image.format, image.size, image.quantization, JpegImagePlugin.get_sampling(image), image.info


@pytest.mark.parametrize("name", [*GROUPS["degraded"], "resaved", "distorted"])
def test_degradations_apply_to_both_classes(name):
    """Pitfall: they cannot be reproduced. The next three tests fix their output."""
    assert through(name, label=0) == through(name, label=1) != encode(PICTURE, "PNG")


@pytest.mark.parametrize(("name", "size"), [("lr112", (149, 112)), ("lr64", (85, 64))])
def test_low_resolution(name, size):
    assert np.array_equal(open_image(through(name)), PICTURE.resize(size, Image.Resampling.BICUBIC))
    assert open_image(through(name, picture(size=(50, 40)))).size == (50, 40)


@pytest.mark.parametrize(
    ("name", "size", "steps"),
    [("jpeg65", (400, 300), [11, 8, 7]), ("jpeg30", (400, 300), [27, 18, 17]), ("resaved", (320, 240), [6, 4, 4])],
)
def test_jpeg(name, size, steps):
    format, actual, tables, sampling, _ = header(through(name))
    assert (format, actual, tables[0][:3], sampling) == ("JPEG", size, steps, 2)


@pytest.mark.parametrize("sigma", [3, 5])
def test_blur(sigma):
    edge = np.zeros((8, 80), np.uint8)
    edge[:, 40:] = 255
    blurred = np.asarray(open_image(through(f"blur{sigma}", Image.fromarray(edge))))[..., 0]
    assert np.abs(blurred - gaussian_filter(edge.astype(float), sigma)).max() < 3


def test_matched_files_differ_in_nothing_but_pixels():
    real = through("matched", PICTURE, 0, 256, "JPEG", quality=70, subsampling=0, comment="camera", dpi=(300, 300))
    fake = through("matched", picture(size=(512, 512)).convert("RGBA"), 1, 256)
    small = through("matched", picture(size=(90, 300)), 0, 256)
    assert header(real) == header(fake) == header(small) and header(real)[1::2] == ((256, 256), 2)
    assert through("matched", crop=256) == encode(PICTURE.crop((72, 22, 328, 278)), "JPEG", quality=96, subsampling=2)


def test_reals_are_cropped_as_small_as_small_fakes(tmp_path):
    assert TRACKS["matched"].crop_for(open_data(write_classes(tmp_path, 3, 3, fake_size=24)).load("test")) == 24


def test_each_picture_gets_a_chain_of_its_own_whatever_its_file():
    assert through("distorted") == through("distorted", format="BMP")
    assert len({open_image(through("distorted", picture(seed, (300, 300)))).size for seed in range(20)}) > 2


def test_one_sided_tracks():
    assert through("fakes-jpeg96", label=0) == through("grain10", label=1) == through("raw") == encode(PICTURE, "PNG")
    assert header(through("fakes-jpeg96", label=1))[0] == "JPEG" and TRACKS["fakes-jpeg96"].leaky
    assert (np.asarray(open_image(through("grain10")), float) - PICTURE).std() == pytest.approx(10, abs=0.1)
    assert through("grain10") == through("grain10")


@pytest.mark.parametrize(("room", "times"), [(2**30, 1), (0, 3)])
def test_a_run_makes_each_file_once_while_it_has_room(cli, tiny_model, stack_model, tmp_path, monkeypatch, room, times):
    data, made, apply = write_classes(tmp_path / "data/val", 3, 3).parent, Counter(), Track.apply
    monkeypatch.setattr(track_files, "_MOST_BYTES", room)
    monkeypatch.setattr(Track, "apply", lambda own, row, crop: made.update([row["id"]]) or apply(own, row, crop))
    call = ["--data", data, "--output", tmp_path / "out", "--track=distorted", "--model", tiny_model, stack_model]
    assert cli("find-bench", "run", *call, "--precision=fp32").code == 0
    del made[""]  # The blank files on which the control is fitted.
    assert list(made.values()) == [times] * 6
    (last,) = (own for own in read_results(tmp_path / "out") if own.header.detector.name == "stack")
    detector = Detector.load(stack_model, precision="fp32")
    files = {row["id"]: apply(TRACKS["distorted"], row) for row in open_data(data).load("val", ())}
    assert {row.id: row.score for row in last.rows()} == pytest.approx({k: detector.score(v) for k, v in files.items()})
