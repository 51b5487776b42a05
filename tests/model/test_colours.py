"""Version 2 of the views sees a file in sRGB, by every way in. Version 1 sees the stored values."""

import io

import numpy as np
import pytest
from helpers import picture, saved, tiny_find
from hypothesis import given, strategies as st
from PIL import Image, ImageCms, ImageOps
from profiles import LINEAR_GREY, PRESS, PROPHOTO
from transformers import pipeline

from find_hf import Detector, FindImageProcessor, NoiseAugmentingCollator
from find_hf.images import encode, open_image
from find_hf.methods import get_method
from find_hf.model.pixels_find import to_srgb
from find_hf.storage.exporting import _describe
from find_hf.training.probe.planning import Form
from find_hf.training.probe.rendering import Renderer

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
PICTURE = picture(size=(120, 100))
WIDE = ImageCms.profileToProfile(PICTURE, SRGB, io.BytesIO(PROPHOTO))
TURNED = Image.Exif()
TURNED[274] = 6
STORED = {
    "ProPhoto": (WIDE, PROPHOTO),
    "with alpha": (WIDE.convert("RGBA"), PROPHOTO),
    "greyscale": (PICTURE.convert("L"), LINEAR_GREY),
    "CMYK": (Image.merge("CMYK", [*PICTURE.split(), PICTURE.convert("L")]), PRESS),
}


def test_prophoto_comes_back_to_the_colours_that_it_was_made_from():
    tagged = open_image(encode(WIDE, "PNG", icc_profile=PROPHOTO))
    assert np.abs(np.int16(to_srgb(tagged)) - PICTURE).mean() < 1 < 5 < np.abs(np.int16(tagged) - PICTURE).mean()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("model"), *tiny_find(cascade=True, native_crop=True))


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("name", STORED)
def test_a_file_is_seen_as_its_srgb_twin(folder, tmp_path, name, turned):
    stored, profile = STORED[name]
    stored.save(
        path := tmp_path / "file",
        "JPEG" if name == "CMYK" else "PNG",
        icc_profile=profile,
        exif=TURNED if turned else b"",
    )
    with Image.open(path) as file:
        twin = ImageCms.profileToProfile(ImageOps.exif_transpose(file), io.BytesIO(profile), SRGB, outputMode="RGB")
    processor = FindImageProcessor.from_pretrained(folder)
    expected = processor.pixels(twin)
    assert np.array_equal(processor(path).pixel_values, processor(twin).pixel_values)
    (rendered,) = Renderer(get_method("find").recipe("robust"), processor.views, [])(
        open_image(path), [(Form.AS_FOUND, 0)], 0
    )
    assert np.array_equal(rendered, expected)
    collator = NoiseAugmentingCollator(processor).for_training()
    assert collator.crop({"image": path}, 0).equal(collator.crop({"image": twin}, 0))

    ours, twins = Detector.load(folder, precision="fp32").score_many([path, twin])
    rows = pipeline("image-classification", model=str(folder), device="cpu")(str(path))
    assert ours == pytest.approx(twins, abs=1e-6)
    assert {row["label"]: row["score"] for row in rows}["generated"] == pytest.approx(twins, abs=1e-5)

    processor.views_version = 1
    plain = Image.fromarray(np.asarray(open_image(path)))
    assert np.array_equal(processor.pixels(open_image(path)), processor.pixels(plain))
    assert not np.array_equal(processor.pixels(plain), expected)


@pytest.mark.parametrize("profile", [SRGB.tobytes(), PROPHOTO[:150], b"junk", LINEAR_GREY, PRESS], ids=range(5))
def test_a_profile_that_is_srgb_damaged_or_for_other_channels_changes_nothing(profile):
    image = open_image(encode(PICTURE, "PNG", icc_profile=profile))
    assert to_srgb(image) is image


@given(st.integers(0, len(PROPHOTO) - 1), st.binary(min_size=1, max_size=4))
def test_no_damage_to_a_profile_is_an_error(at, damage):
    profile = PROPHOTO[:at] + damage + PROPHOTO[at + len(damage) :]
    assert to_srgb(open_image(encode(PICTURE, "PNG", icc_profile=profile))).size == PICTURE.size


def test_an_edit_of_a_greyscale_file_is_not_undone():
    edited = ImageOps.mirror(open_image(encode(PICTURE.convert("L"), "PNG", icc_profile=LINEAR_GREY)))
    assert to_srgb(edited) is edited


@pytest.mark.parametrize(("version", "said"), [(1, ["Ignore colour", "regions_find"]), (2, ["to sRGB", "pages_find"])])
def test_an_export_describes_its_own_version_of_the_views(version, said):
    steps = _describe(FindImageProcessor(find_picture=True, views_version=version), [], {})["steps"]
    assert all(words in step for words, step in zip(said, steps, strict=False))
