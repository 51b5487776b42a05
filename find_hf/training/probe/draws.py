"""What may befall a picture on its way to a user. Nothing here knows the label, so both classes are treated alike."""

import math
import random

from PIL import Image, JpegImagePlugin

from ...images import encode, open_image
from ...images.augment import degrade
from ...model.views_find import GRID, crop_or_mirror, detail
from ...recipes.probe import DrawSettings

_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)
_JPEG_BLOCK = 16  # With halved colour.
_LARGEST_DRAW, _LARGEST_RECOMPRESSED = 1024, 2048


def resave(picture: Image.Image, rng: random.Random) -> Image.Image:
    """As a web site or a messenger would: smaller, and as JPEG or WebP."""
    factor = min(rng.uniform(0.55, 0.95), rng.uniform(800, 1600) / max(picture.size))
    size = max(round(picture.width * factor), 1), max(round(picture.height * factor), 1)
    smaller, quality = picture.resize(size, rng.choice(_FILTERS), reducing_gap=2), rng.randint(68, 92)
    return open_image(encode(smaller, "WEBP" if rng.random() < 0.35 else "JPEG", quality=quality, method=2))


def recompress(picture: Image.Image, rng: random.Random) -> Image.Image:
    """Trimmed, mirrored and saved as JPEG at its own resolution, so that a lossless file's format is no evidence."""
    span = min(math.ceil(min(picture.size) * rng.uniform(0.85, 1)), _LARGEST_RECOMPRESSED)
    span -= span % _JPEG_BLOCK if span > _JPEG_BLOCK else 0  # Mirroring then keeps the grid.
    part = _square(picture, span, span, _JPEG_BLOCK, rng).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    quality, subsampling = rng.randint(72, 98), rng.choice(["4:4:4", "4:2:0", "4:2:0"])
    return open_image(encode(part, "JPEG", quality=quality, subsampling=subsampling))


def draw_part(picture: Image.Image, side: int, settings: DrawSettings, rng: random.Random) -> Image.Image:
    """A large square of the picture, perhaps reduced, but not below `side`, and degraded."""
    span = max(round(min(picture.size) * rng.uniform(0.7, 1)), min(side, *picture.size))
    if rng.random() < settings.downscale and span > side:
        smallest = min(max(side, span * settings.downscale_min), _LARGEST_DRAW)
        size = round(math.exp(rng.uniform(math.log(smallest), math.log(min(span, _LARGEST_DRAW)))))
    else:
        size = span = min(span, _LARGEST_DRAW)
    part = _square(picture, span, size, 1 if rng.random() < settings.off_grid else _JPEG_BLOCK, rng)
    return degrade(part.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else part, settings, rng)


def draw_original(picture: Image.Image, side: int, whole: bool, rng: random.Random) -> Image.Image:
    """A square for an autoencoder to redraw: most of the picture, reduced, or a detailed part at its own resolution."""
    if whole and min(picture.size) > side:
        return _square(picture, max(round(min(picture.size) * rng.uniform(0.8, 1)), side), side, 1, rng)
    places = ([rng.randrange(0, max(length - side, 0) + 1, _JPEG_BLOCK) for length in picture.size] for _ in range(3))
    return max((crop_or_mirror(picture, left, top, side, side) for left, top in places), key=detail)


def compress_like(twin: Image.Image, picture: Image.Image) -> Image.Image:
    """An autoencoder wipes out a picture's JPEG traces, and their absence must not come to mean generated.

    A picture that had to be turned, cut out or converted to RGB no longer has its tables, and is not matched.
    """
    if not isinstance(picture, JpegImagePlugin.JpegImageFile):
        return twin
    subsampling = JpegImagePlugin.get_sampling(picture)
    return open_image(encode(twin, "JPEG", qtables=picture.quantization, subsampling=subsampling))


def treat(square: Image.Image, side: int, settings: DrawSettings, rng: random.Random) -> Image.Image:
    """A twin or its original, perhaps reduced, then degraded and shifted. It may end up smaller than `side`."""
    if rng.random() < settings.rescale:
        square = square.resize((round(square.width * rng.uniform(0.7, 1)),) * 2, rng.choice(_FILTERS))
    square, room = degrade(square, settings, rng), max(square.width - side, 0)
    left, top = (rng.randrange(0, room + 1, 1 if rng.random() < settings.off_grid else GRID) for _ in "xy")
    return square.crop((left, top, min(left + side, square.width), min(top + side, square.height)))


def _square(picture: Image.Image, span: int, size: int, alignment: int, rng: random.Random) -> Image.Image:
    left, top = (rng.randrange(0, length - span + 1, alignment) for length in picture.size)
    return picture.resize((size, size), rng.choice(_FILTERS), (left, top, left + span, top + span), reducing_gap=2)
