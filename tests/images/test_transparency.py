import io
import struct
import zlib

import numpy as np
import pytest
from helpers import picture, stock_vit
from hypothesis import given, strategies as st
from PIL import ExifTags, Image, PngImagePlugin
from transformers import pipeline

from find_hf import Detector, FindImageProcessor
from find_hf.images import encode, open_image
from find_hf.model.pixels_find import from_array, was_wholly_transparent

COLOUR = picture(size=(48, 32)).quantize(64).convert("RGB")
HIDDEN = np.indices((32, 48)).sum(0) % 5 == 0
MASK = Image.fromarray(~HIDDEN).convert("L")


def cut_out(image):
    image = image.copy()
    image.putalpha(MASK)
    return image


def keyed(image, key):
    values = np.array(image)
    values[HIDDEN] = key
    return Image.fromarray(values)


def paletted():
    image = COLOUR.quantize(64)
    image.putpalette((image.getpalette() + [9] * 195)[:195])
    image.paste(64, mask=Image.fromarray(HIDDEN))
    return image


def with_alpha_in_palette():
    image = paletted()
    image.info["transparency"] = 64
    image.apply_transparency()
    return image


GREY = COLOUR.convert("L").point(lambda value: max(value, 1))
DEEP = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
KINDS = {
    "png": (encode(cut_out(COLOUR), "PNG"), COLOUR),
    "webp": (encode(cut_out(COLOUR), "WEBP", lossless=True, exact=True), COLOUR),
    "tiff": (encode(cut_out(COLOUR), "TIFF"), COLOUR),
    "jpeg 2000": (encode(cut_out(COLOUR), "JPEG2000"), COLOUR),
    "icon": (encode(cut_out(COLOUR), "ICO", sizes=[COLOUR.size]), COLOUR),
    "grey": (encode(cut_out(GREY), "PNG"), GREY),
    "gif": (encode(paletted(), "GIF", transparency=64), COLOUR),
    "palette entry": (encode(paletted(), "PNG", transparency=64), COLOUR),
    "palette with alpha": (with_alpha_in_palette(), COLOUR),
    "palette and alpha channel": (encode(cut_out(COLOUR.quantize(64)), "TIFF"), COLOUR),
    "colour key": (encode(keyed(COLOUR, (1, 2, 3)), "PNG", transparency=(1, 2, 3)), COLOUR),
    "grey key": (encode(keyed(GREY, 0), "PNG", transparency=0), GREY),
    "16-bit grey key": (encode(keyed(DEEP, 300), "PNG", transparency=300), GREY),
    "1-bit key": (encode(MASK.convert("1"), "PNG", transparency=0), MASK),
    "premultiplied": (cut_out(COLOUR).convert("RGBa"), COLOUR),
    "premultiplied grey": (cut_out(GREY).convert("La"), GREY),
}


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_transparency_is_flattened_onto_white(name):
    source, shown = KINDS[name]
    opened = open_image(source)
    assert np.array_equal(opened, np.where(HIDDEN[..., None], 255, shown.convert("RGB")))
    assert not was_wholly_transparent(opened) and np.array_equal(open_image(opened), opened)


def png(width, depth, colour_type, row, key):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, 1, depth, colour_type, 0, 0, 0)
    chunks = (header, b"tRNS" + struct.pack(f">{len(key)}H", *key), b"IDAT" + zlib.compress(b"\0" + row), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


@pytest.mark.parametrize(
    ("data", "reds"),
    [
        (png(4, 2, 0, bytes([0b00_01_10_01]), [1]), [0, 255, 170, 255]),
        (png(2, 4, 0, bytes([0x27]), [7]), [34, 255]),
        (png(3, 16, 2, struct.pack(">9H", *[0x1234] * 3, *[0x1235] * 3, *[0x3434] * 3), [0x1234] * 3), [255, 18, 52]),
    ],
    ids=["2-bit", "4-bit", "16-bit"],
)
def test_a_transparent_colour_is_matched_at_the_depth_of_the_file(data, reds):
    image = Image.open(io.BytesIO(data))
    for source in (data, image, image):
        assert np.asarray(open_image(source))[0, :, 0].tolist() == reds


@given(st.integers(0, 255), st.integers(0, 255))
def test_partial_transparency_is_blended(value, alpha):
    palette = Image.new("P", (1, 1))
    palette.putpalette([value] * 3)
    for data in (
        encode(Image.new("RGBA", (1, 1), (value, value, value, alpha)), "PNG"),
        encode(palette, "PNG", transparency=bytes([alpha])),
    ):
        opened = open_image(data)
        assert abs(opened.getpixel((0, 0))[0] - (value * alpha / 255 + 255 - alpha)) <= 0.5
        assert was_wholly_transparent(opened) == (alpha == 0)


def test_a_text_entry_is_not_transparency():
    text = PngImagePlugin.PngInfo()
    text.add_text("transparency", "none")
    for image in (COLOUR, COLOUR.quantize(64)):
        assert np.array_equal(open_image(encode(image, "PNG", pnginfo=text)), COLOUR)


def test_the_processor_does_not_see_under_transparency():
    processor = FindImageProcessor()
    one, other = cut_out(COLOUR), cut_out(keyed(COLOUR, 7))
    for images in (other, from_array(np.asarray(other))):
        assert np.array_equal(processor(images).pixel_values, processor(one).pixel_values)


def test_the_pipeline_scores_a_file_as_detect_does(tiny_model, tmp_path):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    files = [data for data, _ in KINDS.values() if isinstance(data, bytes)] + [encode(DEEP, "PNG")]
    files += [encode(COLOUR, format, exif=turned) for format in ("JPEG", "TIFF", "WEBP")]
    paths = [tmp_path / str(number) for number in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)
    expected = pytest.approx(list(Detector.load(tiny_model, precision="fp32").score_many(paths)), abs=1e-5)
    classify = pipeline("image-classification", model=str(tiny_model), device="cpu")
    for form in (str, Image.open):
        rows = classify([form(path) for path in paths], batch_size=4)
        assert [{row["label"]: row["score"] for row in own}["generated"] for own in rows] == expected
    extract = pipeline("image-feature-extraction", model=str(tiny_model), device="cpu")
    assert extract(cut_out(COLOUR), pool=True) == extract(cut_out(keyed(COLOUR, 7)), pool=True)


def test_other_models_pipelines_are_unchanged():
    model, processor = stock_vit("cat", "dog")
    classify = pipeline("image-classification", model=model, image_processor=processor, device="cpu")
    assert classify(cut_out(COLOUR)) == classify(COLOUR) != classify(open_image(cut_out(COLOUR)))
