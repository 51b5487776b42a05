"""A picture inside a page, frame or border is scored as it is alone, and every panel of a grid or feed is found."""

import numpy as np
import pytest
from helpers import save_tiny_model
from hypothesis import given, strategies as st
from PIL import Image, ImageDraw, ImageOps
from transformers import pipeline

from find_hf import Detector, FindImageProcessor
from find_hf.images import encode, open_image
from find_hf.images.augment import add_grain
from find_hf.images.panels import find_panels
from find_hf.images.photographs import photograph
from find_hf.model.pages_find import MAX_PANELS, find_pictures
from find_hf.model.regions_find import Framing, find_picture
from find_hf.scoring.assessment import Assessment, with_framing

CHINA, FLOWER = (open_image(photograph(name)) for name in ("china", "flower"))
THEMES = [("white", "black"), ("black", "white"), ("#15202b", "#eeeeee"), ("#f0e6c8", "#333333")]
GRADIENT = ImageOps.colorize(Image.linear_gradient("L"), "#5020a0", "#f0b060")
SCENES = [
    CHINA.crop((0, 100, 320, 427)),
    FLOWER,
    CHINA.crop((320, 150, 640, 427)).rotate(270, expand=True),
    FLOWER.rotate(180),
]
either_version = pytest.mark.parametrize("find", [find_picture, find_pictures])


def page(paper="white", ink="black", picture=None, at=(50, 130)):
    drawn = GRADIENT.resize((750, 1300)) if paper == "gradient" else Image.new("RGB", (750, 1300), paper)
    blank = drawn.copy()
    draw = ImageDraw.Draw(drawn)
    draw.rectangle((0, 0, 750, 60), "#3b5998")
    for top in range(70, 1280, 30):
        draw.text((20, top), "the quick brown fox jumps over the lazy dog, twice a day", ink, font_size=24)
    if picture:
        margin = (at[0] - 12, at[1] - 12, at[0] + picture.width + 12, at[1] + picture.height + 12)
        drawn.paste(blank.crop(margin), margin[:2])
        drawn.paste(picture, at)
    return drawn


def grid(columns, rows, gutter, paper="white", margin=0, caption=0, pictures=SCENES, cell=(300, 260)):
    across, down = cell[0] + gutter, cell[1] + gutter + caption
    drawn = Image.new("RGB", (columns * across - gutter + 2 * margin, rows * down - gutter + 2 * margin), paper)
    cells = []
    for row, column in np.ndindex(rows, columns):
        left, top = margin + column * across, margin + row * down
        drawn.paste(ImageOps.fit(pictures[(column + row) % len(pictures)], cell), (left, top))
        cells.append((left, top, left + cell[0], top + cell[1]))
        if caption:
            ImageDraw.Draw(drawn).text((left + 9, top + cell[1] + 8), "Figure 1: after", "grey", font_size=22)
    return drawn, cells


def assert_all_found(drawn, cells, scale=1):
    if scale != 1:
        drawn = open_image(encode(drawn.resize([round(side * scale) for side in drawn.size]), "JPEG", quality=75))
    found = np.array(find_panels(drawn)).reshape(-1, 4) / scale
    assert len(found) == len(cells)
    for cell in cells:  # After JPEG, a panel may keep some of the paper around it.
        assert np.abs(found - cell).max(1).min() <= (5 if scale == 1 else (cell[2] - cell[0]) / 4)


@either_version
@given(st.sampled_from(THEMES), st.integers(15, 90), st.integers(90, 700), st.integers(200, 640))
def test_a_picture_in_a_page_is_found_to_the_pixel(find, theme, left, top, width):
    picture = FLOWER.resize((width, width * 2 // 3))
    expected = (left, top, left + picture.width, top + picture.height)
    assert find(page(*theme, picture, (left, top)))[:2] == (expected, False)


@either_version
@pytest.mark.parametrize("theme", THEMES)
def test_it_is_found_in_a_reduced_and_compressed_screenshot(find, theme, request):
    if find is find_pictures and theme[0] == "#15202b":
        request.applymarker(
            pytest.mark.xfail(strict=True, reason="its edges are as dark as the paper, and JPEG hides them")
        )
    saved = open_image(encode(page(*theme, FLOWER).resize((600, 1040)), "JPEG", quality=75))
    np.testing.assert_allclose(find(saved).region, np.array([50, 130, 690, 557]) * 0.8, atol=3)


@either_version
def test_borders_bars_and_a_frame_in_a_page_are_cut_off(find):
    assert find(ImageOps.expand(CHINA, 20, "#c8a050")).region == (20, 20, 660, 447)
    assert find(ImageOps.expand(CHINA, (0, 300), "black")).region == (0, 300, 640, 727)
    framed = ImageOps.expand(FLOWER.resize((300, 200)), 10, "#804020")
    assert find(page(picture=framed)).region == (60, 140, 360, 340)


@either_version
def test_the_largest_of_several_pictures_is_scored(find):
    drawn = page(picture=FLOWER.resize((300, 200)))
    drawn.paste(ImageOps.expand(FLOWER, 12, "white"), (38, 688))
    assert find(drawn).region == (50, 700, 690, 1127)


@either_version
def test_a_photograph_is_scored_whole(find):
    for image in CHINA, FLOWER, Image.new("RGB", (5000, 1)):
        assert find(image)[:3] == Framing()[:3] and not find_panels(image)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("theme", THEMES)
def test_a_page_with_no_more_than_an_avatar_is_uncertain(theme, version):
    views = FindImageProcessor(find_picture=True, views_version=version).views
    for drawn in page(*theme, FLOWER.resize((64, 64))), open_image(encode(page(*theme), "JPEG", quality=75)):
        for margin in -3, 3:
            assert with_framing(Assessment(margin), views.framing(drawn)).reason.startswith("no picture")


def test_a_page_that_may_be_generated_is_never_cleared_by_its_text_or_by_a_scrap():
    text = find_pictures(add_grain(page("#f0e6c8"), 1.5, 0))
    assert [with_framing(Assessment(margin), text).label for margin in (-3, 3)] == ["uncertain", "generated"]
    poster = find_pictures(add_grain(page("#f0e6c8", picture=FLOWER.resize((300, 200))), 1.5, 0))
    assert poster == Framing(panels=((50, 130, 350, 330),))


@pytest.mark.parametrize("floor", [0, 130, 400])
def test_an_object_on_a_backdrop_is_scored_whole(floor):
    studio = Image.new("RGB", (1500, 1000), "#ececec")
    studio.paste(FLOWER.resize((1500, 400)), (0, 1000 - floor))
    for left in 200, 860:
        ImageDraw.Draw(studio).ellipse((left, 540 - floor, left + 440, 980 - floor), outline="black", width=22)
    assert find_pictures(studio) == Framing(panels=())


def test_a_picture_on_a_gradient_is_found_whatever_the_models_own_framing():
    drawn = page("gradient", picture=FLOWER)
    assert find_pictures(drawn) == Framing((50, 130, 690, 557), panels=())
    assert find_panels(drawn, find_picture(drawn)) == [(50, 130, 690, 557)]


@pytest.mark.parametrize("scale", [1, 0.7])
@pytest.mark.parametrize("shape", [(2, 1), (1, 2), (2, 2), (3, 2)])
@pytest.mark.parametrize(
    "style", [(0,), (2,), (5, "black"), (60, "white", 60), (24, "#e0a0c0", 8), (12, "white", 12, 40)], ids=str
)
def test_every_cell_of_a_grid_is_found(style, shape, scale):
    assert_all_found(*grid(*shape, *style), scale)


@pytest.mark.parametrize("scale", [1, 0.7])
@pytest.mark.parametrize("theme", [*THEMES, ("gradient", "white")])
def test_every_picture_of_a_feed_is_found(theme, scale):
    feed = Image.new("RGB", (750, 1300))
    feed.paste(page(*theme, CHINA))
    feed.paste(page(*theme, SCENES[0].resize((750, 500)), (0, 700)).crop((0, 650, 750, 1300)), (0, 650))
    assert_all_found(feed, [(50, 130, 690, 557), (0, 700, 750, 1200)], scale)


def test_the_largest_panels_come_first_and_their_number_is_limited():
    drawn, _ = grid(5, 4, 10, cell=(150, 130))
    drawn.paste(FLOWER.resize((310, 270)), (480, 280))
    found = find_panels(drawn)
    assert len(found) == MAX_PANELS and found[0] == (480, 280, 790, 550)


def test_a_picture_beside_an_object_on_the_gutters_colour_is_a_pair():
    product = Image.new("RGB", (300, 260), "white")
    product.paste(
        FLOWER.resize((200, 200)),
        (50, 30),
        Image.radial_gradient("L").resize((200, 200)).point(lambda v: 255 * (v < 170)),
    )
    drawn, cells = grid(2, 1, 10, pictures=[product, FLOWER])
    assert len(found := find_panels(drawn)) == 2 and cells[1] in found


def test_two_versions_of_one_scene_and_pictures_of_noise_are_panels():
    assert_all_found(*grid(2, 1, 20, pictures=[CHINA, add_grain(CHINA, 5, 0)]))
    noise = [add_grain(Image.new("RGB", (300, 260), "grey"), 70, seed) for seed in range(4)]
    assert_all_found(*grid(2, 2, 10, pictures=noise))


@pytest.mark.parametrize("bar", [4, 16])
def test_a_view_through_a_window_is_not_split(bar):
    window, panes = grid(2, 2, bar, "white", bar)
    view = ImageOps.fit(FLOWER, window.size)
    for pane in panes:
        window.paste(view.crop(pane), pane[:2])
    assert not find_panels(window)


def test_a_drawing_in_flat_colours_is_not_split():
    frames = [Image.new("RGB", (300, 260), colour) for colour in ("gold", "skyblue", "salmon", "lightgreen")]
    for number, frame in enumerate(frames):
        ImageDraw.Draw(frame).ellipse((20 + 30 * number, 40, 150 + 30 * number, 200), "navy", "black", 4)
    assert not find_panels(grid(2, 2, 6, "black", 6, pictures=frames)[0])


@given(st.integers(90, 400), st.integers(90, 400), st.lists(st.tuples(*[st.integers(0, 400)] * 4), max_size=8))
def test_what_is_found_in_any_patchwork_lies_inside_it(width, height, patches):
    drawn = Image.new("RGB", (width, height), "white")
    for number, (left, top, across, down) in enumerate(patches):
        drawn.paste(SCENES[number % 4].crop((0, 0, across, down)), (left - 50, top - 50))
    found = find_pictures(drawn)
    for left, top, right, bottom in filter(None, [found.region, *found.panels]):
        assert 0 <= left <= right - 96 <= width - 96 and 0 <= top <= bottom - 96 <= height - 96


def test_the_detector_and_the_pipeline_score_the_picture_alone(tmp_path):
    folder = save_tiny_model(tmp_path, cascade=True, native_crop=True)
    alone, inside = Detector.load(folder, precision="fp32").assess_many([FLOWER, page(picture=FLOWER)])
    assert (alone.region, inside.region) == (None, (50, 130, 690, 557)) and inside.score == pytest.approx(alone.score)
    rows = pipeline("image-classification", model=str(folder), device="cpu")(page(picture=FLOWER))
    assert {row["label"]: row["score"] for row in rows}["generated"] == pytest.approx(alone.score, abs=1e-4)
