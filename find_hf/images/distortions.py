"""Seeded chains of the damage that pictures suffer as they circulate. Nothing here knows a picture's label.

The track `distorted` and the probe's cached features depend on these very pixels: a change needs new names for both.
"""

import random
import string
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

from .augment import add_grain
from .decoding import encode, open_image

_LONGEST_SIDE, _SHORTEST_SIDE = 2048, 112
_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)


class Step(NamedTuple):
    """`strength` runs from 0, mild, to 1."""

    kind: str
    strength: float


def draw_chain(seed: int) -> list[Step]:
    """One to three steps. Compression is the commonest damage, so JPEG counts three times and may repeat."""
    rng = random.Random(seed)
    return [Step(kind, rng.random()) for kind in rng.sample([*DISTORTIONS, "jpeg", "jpeg"], rng.randint(1, 3))]


def distort(image: Image.Image, seed: int) -> Image.Image:
    """An RGB image after its seed's chain. A very large one is first reduced, as by any messenger."""
    image = _scaled(image, _LONGEST_SIDE / max(*image.size, _LONGEST_SIDE), Image.Resampling.BICUBIC)
    for number, (kind, strength) in enumerate(draw_chain(seed)):
        image = DISTORTIONS[kind](image, strength, random.Random(f"{seed} {number}"))
    return image


def _scaled(image: Image.Image, factor: float, resample: int) -> Image.Image:
    width, height = (max(round(side * factor), 1) for side in image.size)
    return image.resize((width, height), resample, reducing_gap=2)


def _compress(format: str, image: Image.Image, strength: float, rng: random.Random) -> Image.Image:
    return open_image(encode(image, format, quality=round(85 - 60 * strength), method=2, speed=10, max_threads=1))


def _reduce(image: Image.Image, strength: float, rng: random.Random) -> Image.Image:
    return _scaled(image, min(max(0.8 - 0.6 * strength, _SHORTEST_SIDE / min(image.size)), 1), rng.choice(_FILTERS))


def _thumbnail(image: Image.Image, strength: float, rng: random.Random) -> Image.Image:
    small = _scaled(image, min((320 - 200 * strength) / min(image.size), 0.7), Image.Resampling.LANCZOS)
    return small.resize(image.size, rng.choice(_FILTERS))


def _pixelate(image: Image.Image, strength: float, rng: random.Random) -> Image.Image:
    return _scaled(image, 1 / (2 + 3 * strength), Image.Resampling.BOX).resize(image.size, Image.Resampling.NEAREST)


def _sepia(image: Image.Image, strength: float, rng: random.Random) -> Image.Image:
    dark = tuple(round(value * (0.4 + strength)) for value in (45, 28, 12))
    light = tuple(round(255 - value * (0.3 + strength)) for value in (8, 25, 55))
    return ImageOps.colorize(image.convert("L"), dark, light)


def _tone(image: Image.Image, strength: float, rng: random.Random) -> Image.Image:
    for change in rng.sample([ImageEnhance.Brightness, ImageEnhance.Contrast], rng.randint(1, 2)):
        image = change(image).enhance((1.15 + 0.45 * strength) ** rng.choice([-1, 1]))
    return image


def _colour(image: Image.Image, strength: float, rng: random.Random) -> Image.Image:
    gammas = [1.3 ** (strength * rng.uniform(-1, 1)) for _ in "RGB"]
    tinted = image.point([round(255 * (value / 255) ** gamma) for gamma in gammas for value in range(256)])
    return ImageEnhance.Color(tinted).enhance((1.2 + strength) ** rng.choice([-1, 1]))


def _crop(image: Image.Image, strength: float, rng: random.Random) -> Image.Image:
    width, height = (max(round(side * (0.85 - 0.45 * strength)), min(side, _SHORTEST_SIDE)) for side in image.size)
    left, top = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
    return image.crop((left, top, left + width, top + height))


def _perspective(image: Image.Image, strength: float, rng: random.Random) -> Image.Image:
    corners = zip((0, 0, 0, 1, 1, 1, 1, 0), image.size * 4, strict=True)
    quad = [abs(end - rng.uniform(0, 0.04 + 0.14 * strength)) * side for end, side in corners]
    return image.transform(image.size, Image.Transform.QUAD, quad, Image.Resampling.BICUBIC)


def _caption(image: Image.Image, strength: float, rng: random.Random) -> Image.Image:
    """Outlined text as on a meme, or text on a band as under a news picture."""
    size, image = max(round(min(image.size) * (0.05 + 0.11 * strength)), 4), image.copy()
    draw, font, has_band = ImageDraw.Draw(image), ImageFont.load_default(size), rng.random() < 0.4
    ink, edge = rng.choice([("white", "black"), ("yellow", "black"), ("black", "white"), ("white", "darkred")])
    for share in rng.sample([0.1, 0.5, 0.75, 0.9], rng.randint(1, 2)):
        x, y = image.width / 2, image.height * share
        text = "".join(
            rng.choices(string.ascii_uppercase + " " * 5, k=round(rng.uniform(0.7, 1.5) * image.width / size))
        )
        if has_band:
            draw.rectangle((0, y - 0.7 * size, image.width, y + 0.7 * size), edge)
        draw.text((x, y), text, ink, font, "mm", stroke_width=size // 12, stroke_fill=edge)
    return image


DISTORTIONS: dict[str, Callable[[Image.Image, float, random.Random], Image.Image]] = {
    **{format.lower(): partial(_compress, format) for format in ("JPEG", "WEBP", "AVIF")},
    "reduction": _reduce,
    "thumbnail": _thumbnail,
    "pixelation": _pixelate,
    "blur": lambda image, strength, _: image.filter(ImageFilter.GaussianBlur(0.5 + 2 * strength)),
    "sharpening": lambda image, strength, _: image.filter(ImageFilter.UnsharpMask(2, round(80 + 220 * strength), 0)),
    "noise": lambda image, strength, rng: add_grain(image, 3 + 22 * strength, rng.getrandbits(63)),
    "greyscale": lambda image, *_: image.convert("L").convert("RGB"),
    "sepia": _sepia,
    "tone": _tone,
    "colour": _colour,
    "crop": _crop,
    "perspective": _perspective,
    "caption": _caption,
}
