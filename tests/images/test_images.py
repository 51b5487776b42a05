import struct
import zlib

import numpy as np
import pytest
from helpers import picture
from hypothesis import given, strategies as st
from PIL import Image, ImageCms, ImageOps
from torchvision import transforms

from find_hf import FindImageProcessor
from find_hf.errors import ImageError
from find_hf.images import encode, open_image

COLOUR = picture().quantize(64).convert("RGB")
GREY = COLOUR.convert("L")
DEEP = np.asarray(GREY).astype(np.uint16) * 257

SAME_PIXELS = {
    "tiff": (encode(COLOUR, "TIFF", compression="tiff_lzw"), COLOUR),
    "bmp": (encode(COLOUR, "BMP"), COLOUR),
    "gif": (encode(COLOUR, "GIF"), COLOUR),
    "animated gif": (encode(COLOUR, "GIF", save_all=True, append_images=[picture(1)]), COLOUR),
    "webp": (encode(COLOUR, "WEBP", lossless=True), COLOUR),
    "palette": (encode(COLOUR.quantize(64), "PNG"), COLOUR),
    "cmyk": (encode(COLOUR.convert("CMYK"), "TIFF"), COLOUR),
    "profile": (
        encode(COLOUR, "PNG", icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()),
        COLOUR,
    ),
    "grey": (encode(GREY, "PNG"), GREY),
    "16-bit png": (encode(Image.fromarray(DEEP), "PNG"), GREY),
    "16-bit tiff": (encode(Image.fromarray(DEEP), "TIFF"), GREY),
    "16-bit big-endian tiff": (encode(Image.frombytes("I;16B", GREY.size, DEEP.astype(">u2").tobytes()), "TIFF"), GREY),
    "16-bit pgm": (encode(Image.fromarray(DEEP), "PPM"), GREY),
    "float tiff": (encode(Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF"), GREY),
}


@pytest.mark.parametrize("name", SAME_PIXELS)
def test_the_same_picture_however_it_was_saved(name):
    data, expected = SAME_PIXELS[name]
    assert np.array_equal(open_image(data), expected.convert("RGB"))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "JPEG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_once(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    expected = ImageOps.exif_transpose(tagged(open_image(encode(COLOUR, format)), exif))
    opened = open_image(encode(COLOUR, format, exif=exif))
    assert np.array_equal(opened, expected) and np.array_equal(open_image(opened), expected)


def tagged(image, exif):
    copy = Image.fromarray(np.asarray(image))
    copy.info["exif"] = exif.tobytes()
    return copy


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("AVIF", {}),
        ("HEIF", {}),
        ("MPO", {"save_all": True, "append_images": [picture(1)]}),
        ("JPEG", {"progressive": True}),
    ],
)
def test_lossy_formats_open(format, options):
    opened = open_image(encode(picture(), format, quality=95, **options))
    assert np.abs(np.asarray(opened, float) - picture()).mean() < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"])
def test_cut_off_files_are_errors(format):
    data = encode(Image.effect_noise((96, 96), 60).convert("RGB"), format)
    with pytest.raises(ImageError):
        open_image(data[: len(data) * 2 // 3])


def png_header(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)) + chunk(b"IDAT")
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (png_header(16001, 16000), "256 megapixels"),
        (png_header(90000, 90000), "256 megapixels"),
        (png_header(16000, 16000), "truncated"),
        (png_header(1, 200_000_000), "each side"),
        (encode(COLOUR, "TIFF", tiffinfo={254: 1}), "camera raw"),
        (encode(Image.new("F", (8, 8), -3.0), "TIFF"), "no agreed scale"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, message):
    with pytest.raises(ImageError, match=message):
        open_image(data)


@given(st.integers(1, 600), st.integers(1, 600), st.booleans())
def test_any_size_gives_the_models_size(width, height, resize):
    assert FindImageProcessor(do_resize=resize)(picture(size=(width, height))).pixel_values.shape == (1, 3, 224, 224)


def test_a_thin_strip_is_not_enlarged_whole():
    """Resized before the crop, it would take 250 GB."""
    assert FindImageProcessor().view(Image.new("RGB", (1_000_000, 1), "red")).getcolors() == [(224 * 224, (255, 0, 0))]


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (128, 128), (1024, 1024)])
def test_the_view_is_timms_resize_and_centre_crop(size):
    image = Image.fromarray(np.random.default_rng(0).integers(64, 192, size=(*size[::-1], 3), dtype=np.uint8))
    expected = transforms.CenterCrop(224)(transforms.Resize(248, transforms.InterpolationMode.BICUBIC)(image))
    assert np.abs(np.asarray(FindImageProcessor().view(image), int) - expected).max() <= 2


def test_the_processor_takes_arrays_tensors_and_paths(tmp_path):
    processor, array = FindImageProcessor(), np.array(GREY.convert("RGB"))
    Image.fromarray(DEEP).save(tmp_path / "deep.png")
    tensor = transforms.PILToTensor()(GREY.convert("RGB"))
    for images in (array, tensor, tensor[None], [array], tmp_path / "deep.png", [str(tmp_path / "deep.png")]):
        assert np.array_equal(processor(images).pixel_values, processor(GREY).pixel_values)
