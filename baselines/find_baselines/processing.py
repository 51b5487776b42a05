"""The baselines' views of an image."""

import math
from typing import Any, Literal

import numpy as np
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from find_hf.model import FindImageProcessor, to_rgb

Padding = Literal["symmetric", "reflect", "wrap", "tile", "constant"]
IMAGENET = {"image_mean": IMAGENET_DEFAULT_MEAN, "image_std": IMAGENET_DEFAULT_STD}
SIGNED = {"image_mean": (0.5,) * 3, "image_std": (0.5,) * 3}
_THINNEST = 100  # A thinner strip is not enlarged along its whole length.
_FIVE_PLACES = ((0, 0), (1, 0), (0, 1), (1, 1), (0.5, 0.5))


class BaselineImageProcessor(FindImageProcessor):
    """`FindImageProcessor` with the habits of the published detectors.

    Args:
        squash: Resize to a square of this side first, whatever the shape.
        padding: numpy's mode for an image that is smaller than a native crop. `wrap` repeats it from the crop's corner,
            and `tile` repeats it a whole number of times and crops that.
        overview: Put the whole image, squashed to a square of this side, above the crop.
        halving: Scale the shorter side to the crop's as ADM does: by halving, and then in one last step.
        ten_crops: Score the four corners and the centre, each also mirrored.
        resize_whole: Resize the whole image and then crop it, as torchvision does. One step rounds a little otherwise.
    """

    _auto_class = None  # Baselines need the package, so no code is copied into a saved model.

    def __init__(
        self,
        squash: int | None = None,
        padding: Padding = "symmetric",
        overview: int | None = None,
        halving: bool = False,
        ten_crops: bool = False,
        resize_whole: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.squash, self.padding, self.overview = squash, padding, overview
        self.halving, self.ten_crops, self.resize_whole = halving, ten_crops, resize_whole

    def pixels(self, image: Image.Image) -> np.ndarray:
        if not self.ten_crops:
            return np.array(self.view(image))
        image = to_rgb(image)
        both = image, image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return np.stack([np.asarray(self.view(one, position)) for one in both for position in _FIVE_PLACES])

    def view(self, image: Image.Image, position: tuple[float, float] = (0.5, 0.5)) -> Image.Image:
        whole = to_rgb(image)
        if self.halving:
            return _halved_square(whole, self.crop_size["width"], position)
        if self.resize_whole and max(whole.size) <= _THINNEST * min(whole.size):
            width, height = (self.size["shortest_edge"] * side // min(whole.size) for side in whole.size)
            return self._native_crop(whole.resize((width, height), self.resample), position)
        image = whole.resize((self.squash, self.squash), self.resample) if self.squash else whole
        crop = super().view(image, position) if self.do_resize else self._native_crop(image, position)
        if not self.overview:
            return crop
        sheet = Image.new("RGB", (self.overview, self.overview + crop.height))
        sheet.paste(whole.resize((self.overview, self.overview), self.resample))
        sheet.paste(crop, ((self.overview - crop.width) // 2, self.overview))
        return sheet

    def _native_crop(self, image: Image.Image, position: tuple[float, float]) -> Image.Image:
        """As torchvision's crops, with padding on both sides."""
        size = self.crop_size["width"], self.crop_size["height"]
        left, top = (round(max(have - want, 0) * at) for have, want, at in zip(image.size, size, position, strict=True))
        image = image.crop((left, top, min(left + size[0], image.width), min(top + size[1], image.height)))
        if self.padding == "tile":
            across, down = (math.ceil(want / have) for have, want in zip(image.size, size, strict=True))
            tiled = Image.fromarray(np.tile(np.asarray(image), (down, across, 1)))
            return image if image.size == size else self._native_crop(tiled, position)
        missing = size[1] - image.height, size[0] - image.width, 0
        widths = [(0, gap) if self.padding == "wrap" else (gap // 2, gap - gap // 2) for gap in missing]
        return Image.fromarray(np.pad(np.asarray(image), widths, mode=self.padding))


def _halved_square(image: Image.Image, side: int, position: tuple[float, float]) -> Image.Image:
    while min(image.size) >= 2 * side:
        image = image.resize((image.width // 2, image.height // 2), Image.Resampling.BOX)
    scale = side / min(image.size)
    width, height = round(image.width * scale), round(image.height * scale)
    left, top = int((width - side) * position[0]), int((height - side) * position[1])
    if max(width, height) > _THINNEST * side:
        x, y = image.width / width, image.height / height
        box = left * x, top * y, min((left + side) * x, image.width), min((top + side) * y, image.height)
        return image.resize((side, side), Image.Resampling.BICUBIC, box=box)
    return image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + side, top + side))


def square_view(side: int, **options: Any) -> BaselineImageProcessor:
    """A square crop, at native resolution unless the options say otherwise."""
    return BaselineImageProcessor(crop_size={"height": side, "width": side}, **{"do_resize": False, **options})


def before_crop(side: int) -> int:
    """256 for a crop of 224, and in proportion for other sizes."""
    return side * 8 // 7
