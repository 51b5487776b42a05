"""A picture inside a page, frame or border is scored as it is alone."""

import numpy as np
import pytest
from helpers import save_tiny_model
from hypothesis import given, strategies as st
from PIL import Image, ImageDraw, ImageOps
from transformers import pipeline

from find_hf import Detector
from find_hf.images import encode, open_image
from find_hf.images.photographs import photograph
from find_hf.model.regions_find import Framing, find_picture
from find_hf.scoring.assessment import Assessment, with_framing

CHINA, FLOWER = (open_image(photograph(name)) for name in ("china", "flower"))
THEMES = [("white", "black"), ("black", "white"), ("#15202b", "#eeeeee"), ("#f0e6c8", "#333333")]


def page(paper="white", ink="black", picture=None, at=(50, 130)):
    drawn = Image.new("RGB", (750, 1300), paper)
    draw = ImageDraw.Draw(drawn)
    draw.rectangle((0, 0, 750, 60), "#3b5998")
    for top in range(70, 1280, 30):
        draw.text((20, top), "the quick brown fox jumps over the lazy dog, twice a day", ink, font_size=24)
    if picture:
        drawn.paste(ImageOps.expand(picture, 12, paper), (at[0] - 12, at[1] - 12))
    return drawn


@given(st.sampled_from(THEMES), st.integers(15, 90), st.integers(90, 700), st.integers(200, 640))
def test_a_picture_in_a_page_is_found_to_the_pixel(theme, left, top, width):
    picture = FLOWER.resize((width, width * 2 // 3))
    expected = (left, top, left + picture.width, top + picture.height)
    assert find_picture(page(*theme, picture, (left, top))) == Framing(expected)


@pytest.mark.parametrize("theme", THEMES)
def test_it_is_found_in_a_reduced_and_compressed_screenshot(theme):
    saved = open_image(encode(page(*theme, FLOWER).resize((600, 1040)), "JPEG", quality=75))
    np.testing.assert_allclose(find_picture(saved).region, np.array([50, 130, 690, 557]) * 0.8, atol=3)


def test_borders_bars_and_a_frame_in_a_page_are_cut_off():
    assert find_picture(ImageOps.expand(CHINA, 20, "#c8a050")).region == (20, 20, 660, 447)
    assert find_picture(ImageOps.expand(CHINA, (0, 300), "black")).region == (0, 300, 640, 727)
    framed = ImageOps.expand(FLOWER.resize((300, 200)), 10, "#804020")
    assert find_picture(page(picture=framed)).region == (60, 140, 360, 340)


def test_the_largest_of_several_pictures_is_scored():
    drawn = page(picture=FLOWER.resize((300, 200)))
    drawn.paste(ImageOps.expand(FLOWER, 12, "white"), (38, 688))
    assert find_picture(drawn).region == (50, 700, 690, 1127)


def test_a_photograph_is_scored_whole():
    assert find_picture(CHINA) == find_picture(FLOWER) == find_picture(Image.new("RGB", (5000, 1))) == Framing()


@pytest.mark.parametrize("theme", THEMES)
def test_a_page_with_no_more_than_an_avatar_is_never_called_generated(theme):
    framing = find_picture(page(*theme, FLOWER.resize((64, 64))))
    assert framing == Framing(bare=True) and with_framing(Assessment(-3), framing).label == "real"
    assert find_picture(open_image(encode(page(*theme), "JPEG", quality=75))).bare
    assert with_framing(Assessment(3), framing).reason.startswith("no picture")


def test_the_detector_and_the_pipeline_score_the_picture_alone(tmp_path):
    folder = save_tiny_model(tmp_path, cascade=True, native_crop=True)
    alone, inside = Detector.load(folder, precision="fp32").assess_many([FLOWER, page(picture=FLOWER)])
    assert (alone.region, inside.region) == (None, (50, 130, 690, 557)) and inside.score == pytest.approx(alone.score)
    rows = pipeline("image-classification", model=str(folder), device="cpu")(page(picture=FLOWER))
    assert {row["label"]: row["score"] for row in rows}["generated"] == pytest.approx(alone.score, abs=1e-4)
