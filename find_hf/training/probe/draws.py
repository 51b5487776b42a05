"""Random crops for a probe. A photograph and its twin get the very same treatment, and so do both classes."""

import math
import random

from PIL import Image, ImageFilter

from ...augment import add_grain
from ...images import encode, open_image
from ...recipes import AugmentSettings
from ...views_find import GRID, crop_or_mirror, detail

_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)


def draw_region(image: Image.Image, side: int, settings: AugmentSettings, seed: int) -> Image.Image:
    """A square of the image. It is often reduced first, which wipes out the traces of earlier JPEG compression.

    Of two places it takes the one with more detail, as scoring prefers those too.
    """
    rng = random.Random(seed)
    smallest = max(side / min(image.size), settings.downscale_min)
    factor = smallest ** rng.random() if rng.random() < settings.downscale and smallest < 1 else 1
    span = min(math.floor(side / factor), *image.size)
    resample = rng.choice(_FILTERS)

    def somewhere() -> Image.Image:
        left, top = (rng.randrange(0, length - span + 1, GRID) for length in image.size)
        if factor == 1:
            return crop_or_mirror(image, left, top, side, side)
        return image.resize((side, side), resample, box=(left, top, left + span, top + span))

    return max(somewhere(), somewhere(), key=detail)


def draw_crop(region: Image.Image, settings: AugmentSettings, seed: int) -> Image.Image:
    """What may befall any picture on its way to a user: resizing, blur, grain, JPEG and cropping.

    What is lost at the edges is filled by mirroring, as for an image that is smaller than the crop.
    """
    rng, side = random.Random(seed), region.width
    if rng.random() < settings.rescale:
        region = region.resize((round(side * rng.uniform(0.7, 1)),) * 2, rng.choice(_FILTERS))
    if rng.random() < settings.blur:
        region = region.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5)))
    if rng.random() < settings.greyscale:
        region = region.convert("L").convert("RGB")
    if rng.random() < settings.grain:
        region = add_grain(region, rng.uniform(*settings.grain_sigma), rng.getrandbits(63))
    if rng.random() < settings.jpeg:
        quality, subsampling = rng.randint(*settings.jpeg_quality), rng.choice(["4:4:4", "4:2:0"])
        region = open_image(encode(region, "JPEG", quality=quality, subsampling=subsampling))
    left, top = (rng.randrange(GRID), rng.randrange(GRID)) if rng.random() < settings.off_grid else (0, 0)
    return crop_or_mirror(region, left, top, side, side)
