"""What a model sees of an image. It is copied into saved models, and needs only Pillow and numpy."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from .pages_find import find_pictures
from .pixels_find import to_srgb
from .regions_find import Framing, find_picture

# Left, top, right and bottom, in the upright image's pixels.
Box = tuple[float, float, float, float]
Position = tuple[float, float]
CENTRE = (0.5, 0.5)
# Crops that start on this grid meet a decoder's periodic traces in the same phase each time.
GRID = 8
_PATCH = 16
VIEWS_VERSION = 2


def crop_or_mirror(image: Image.Image, left: int, top: int, width: int, height: int) -> Image.Image:
    """A crop at native resolution. An image smaller than the crop is continued by mirroring."""
    image = image.crop((left, top, min(left + width, image.width), min(top + height, image.height)))
    if image.size == (width, height):
        return image
    padding = ((0, height - image.height), (0, width - image.width), (0, 0))
    return Image.fromarray(np.pad(np.asarray(image), padding, mode="symmetric"))


def detail(image: Image.Image) -> float:
    """The mean step in brightness between neighbouring pixels."""
    grey = np.asarray(image.convert("L"), dtype=np.int16)
    return float(sum(np.abs(np.diff(grey, axis=axis)).sum() for axis in (0, 1)) / (2 * grey.size))


class Views:
    """Takes the settings of `FindImageProcessor` that say where to look, and ignores the others."""

    def __init__(
        self,
        do_resize: bool,
        size: dict[str, int],
        crop_size: dict[str, int],
        resample: int,
        crops: int = 1,
        whole_view: bool = False,
        find_picture: bool = False,
        views_version: int = 1,
        **_: object,
    ) -> None:
        self.do_resize, self.shortest_edge, self.resample = do_resize, size["shortest_edge"], resample
        self.crops, self.whole_view, self.find_picture = crops, whole_view, find_picture
        self.version = views_version
        self.size = crop_size["width"], crop_size["height"]
        self.count = crops + whole_view
        self.grid_size = math.isqrt(crops) + 2
        self.alignment = _PATCH if whole_view else GRID if crops > 1 else 1

    def framing(self, image: Image.Image) -> Framing:
        if not self.find_picture:
            return Framing()
        if self.version > 1:
            return find_pictures(image)
        framing = find_picture(image)
        is_text = framing.bare and find_pictures(image).text  # A line drawing is bare too.
        return framing._replace(text=True, panels=()) if is_text else framing

    def coloured(self, image: Image.Image) -> Image.Image:
        """An RGB image in the colours that the model sees."""
        return to_srgb(image) if self.version > 1 else image

    def box(self, size: Sequence[int], position: Position = CENTRE) -> Box:
        """Where one crop lies in an image of this size. `position` runs from (0, 0), top left, to (1, 1)."""
        spans: list[tuple[float, float]] = []
        for side, wanted, share in zip(size, self.size, position, strict=True):
            if self.do_resize:
                resized = max(self.shortest_edge * side // min(size), wanted)
                start = round((resized - wanted) * share)
                spans.append((start * side / resized, (start + wanted) * side / resized))
            else:
                start = int(max(side - wanted, 0) * share)
                start -= start % self.alignment
                spans.append((start, min(start + wanted, side)))
        (left, right), (top, bottom) = spans
        return left, top, right, bottom

    def boxes(self, image: Image.Image) -> list[Box]:
        """Where each view of the stack lies in an RGB image."""
        framing = self.framing(image)
        picture, (left, top) = self.picture(image, framing), (framing.region or (0, 0))[:2]
        return [(box[0] + left, box[1] + top, box[2] + left, box[3] + top) for box in self._boxes(picture)]

    def picture(self, image: Image.Image, framing: Framing | None = None) -> Image.Image:
        """The part of an RGB image that is scored."""
        region, image = (framing or self.framing(image)).region, self.coloured(image)
        return _copy(image, region) if region else image

    def stack(self, image: Image.Image, framing: Framing | None = None) -> np.ndarray:
        """An RGB image's views as bytes: views, height, width, channels."""
        picture = self.picture(image, framing)
        boxes = self._boxes(picture)
        whole = [picture.resize(self.size, self.resample, boxes.pop(0), reducing_gap=2)] if self.whole_view else []
        return np.stack([np.asarray(view) for view in (*whole, *(self.cut(picture, box) for box in boxes))])

    def cut(self, image: Image.Image, box: Box) -> Image.Image:
        if self.do_resize:  # In one step, so that a thin strip is never enlarged along its whole length.
            return image.resize(self.size, self.resample, box=box)
        return crop_or_mirror(image, int(box[0]), int(box[1]), *self.size)

    def _boxes(self, picture: Image.Image) -> list[Box]:
        """A stack has the crops with the most detail on a grid, since a clear sky is poor evidence."""
        if self.count == 1:
            return [self.box(picture.size)]
        shares = [(index + 0.5) / self.grid_size for index in range(self.grid_size)]
        boxes = list(dict.fromkeys(self.box(picture.size, (x, y)) for y in shares for x in shares))
        boxes.sort(key=lambda box: -detail(self.cut(picture, box)))
        side = min(picture.size)
        left, top = (picture.width - side) // 2, (picture.height - side) // 2
        square: Box = (left, top, left + side, top + side)
        return [square] * self.whole_view + (boxes * self.crops)[: self.crops]


def _copy(image: Image.Image, box: tuple[int, int, int, int]) -> Image.Image:
    """Not `crop`, which refuses very large boxes."""
    return image.resize((box[2] - box[0], box[3] - box[1]), Image.Resampling.NEAREST, box)
