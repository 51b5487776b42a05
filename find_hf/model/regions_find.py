"""How version 1 of the views finds a picture in a page. Stored models' scores rest on it, so its results never change.

A page is told by its paper: a few colours that each fill large, perfectly even areas. The picture starts from the
largest square without paper, and grows until it meets a line of paper, or the image's edge, on every side.
"""

import math
from itertools import chain, starmap
from typing import NamedTuple

import numpy as np
from PIL import Image

# Left, top, right and bottom, in the upright image's pixels.
Region = tuple[int, int, int, int]

_SAMPLES = 280  # The framing is read from about this many pixels squared.
_PAPER_SHARE, _PAPER_COLOURS = 0.015, 6
_TOLERANCE = 5  # Of 255: what compression does to an even colour.
_RIPPLE = 12  # What it does to the paper between lines of text.
_INK = 100  # Nothing counts as further from the paper than this.
_BLEED = 16  # How far JPEG smears a picture into the paper around it.
_MIN_SIDE, _MIN_SHARE = 96, 0.01  # Anything smaller is an icon or an avatar.
_NESTING = 3  # A picture in a frame in a page.


class Framing(NamedTuple):
    """Attributes:
    region: The picture that is scored. None is the whole image.
    bare: It has only text or lines, on perfectly even paper.
    text: It is a page of text alone, on any paper.
    panels: Its pictures, largest first, if it has several. None if they were not looked for.
    """

    region: Region | None = None
    bare: bool = False
    text: bool = False
    panels: tuple[Region, ...] | None = None


class _Candidate(NamedTuple):
    """Shares: of its cut edges that is sharp, of the image that lies around it, and of that which is paper."""

    region: Region
    sharpness: float
    around: float
    paper: float


def find_picture(image: Image.Image) -> Framing:
    """The largest picture inside an RGB image."""
    smallest = _MIN_SHARE * image.width * image.height
    framing = _inside(image, (0, 0, *image.size), smallest)
    for _ in range(_NESTING - 1):
        if not framing.region or not (inner := _inside(image, framing.region, smallest)).region:
            break
        framing = inner
    return framing


def _inside(image: Image.Image, outer: Region, smallest: float) -> Framing:
    width, height = outer[2] - outer[0], outer[3] - outer[1]
    if min(width, height) < _MIN_SIDE:
        return Framing()
    step = max(min(math.isqrt(width * height) // _SAMPLES, min(width, height) // 32), 1)
    columns, rows = width // step, height // step
    box = (outer[0], outer[1], outer[0] + columns * step, outer[1] + rows * step)
    reduced = image.resize((columns, rows), Image.Resampling.NEAREST, box)
    if not len(colours := _paper_colours(reduced)):
        return Framing()

    samples = _channels_first(reduced)
    blank = _distance(samples, colours) <= _RIPPLE

    def read(paper_colours: np.ndarray, tolerance: int) -> _Candidate | None:
        distance = _distance(samples, paper_colours)
        paper = distance <= tolerance
        if (seed := _largest_square(~paper, _MIN_SIDE // 2 // step + 1)) is None:
            return None
        left, top, right, bottom = _grow(np.minimum(distance, _INK), tolerance, seed)
        if not any(cut := [left > 0, top > 0, right < columns, bottom < rows]):
            return _Candidate(outer, 0, 0, 0)
        loose = np.array([left - 1, top - 1, right + 1, bottom + 1]) * step + outer[:2] * 2
        loose = loose.clip(outer[:2] * 2, outer[2:] * 2).tolist()
        region, sharpness = _tighten(image, loose, cut, paper_colours, tolerance, 2 * step + _BLEED)
        sides = region[2] - region[0], region[3] - region[1]
        if min(sides) < _MIN_SIDE or sides[0] * sides[1] < smallest:
            return None
        around = np.ones_like(paper)
        around[top:bottom, left:right] = False
        return _Candidate(region, sharpness, around.mean(), blank[around].mean())

    if (content := read(colours, _TOLERANCE)) is None:
        return Framing(bare=bool(blank.mean() > 0.6))
    # A picture may be nearly as dark as the paper, or have an even background of its own.
    others = [(colours, 0), *((colour[None], _TOLERANCE) for colour in colours[:3] if len(colours) > 1)]
    for found in chain([content], starmap(read, others)):
        if found and found.sharpness > 0.7 and found.paper > 0.5 and _overlap(found.region, content.region):
            return Framing(found.region)
    # Without a straight edge, only a wide border is cut off: a sky or a backdrop is even too.
    return Framing(content.region) if content.around > 0.5 and content.paper > 0.6 else Framing()


def _overlap(one: Region, other: Region) -> bool:
    return all(max(one[axis], other[axis]) < min(one[axis + 2], other[axis + 2]) for axis in (0, 1))


def _channels_first(image: Image.Image) -> np.ndarray:
    return np.stack([np.asarray(band) for band in image.split()]).astype(np.int16)


def _paper_colours(samples: Image.Image) -> np.ndarray:
    codes = np.frombuffer(samples.tobytes("raw", "BGRX"), "<u4").reshape(samples.height, samples.width)
    even = (codes[:-1, :-1] == codes[1:, :-1]) & (codes[:-1, :-1] == codes[:-1, 1:])
    values, counts = np.unique(codes[:-1, :-1][even] & 0xFFFFFF, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_PAPER_COLOURS]
    common = values[order][counts[order] >= _PAPER_SHARE * codes.size]
    return np.stack([common >> 16, common >> 8 & 255, common & 255], axis=1).astype(np.int16)


def _distance(pixels: np.ndarray, colours: np.ndarray) -> np.ndarray:
    return np.minimum.reduce([np.abs(pixels - colour[:, None, None]).max(0) for colour in colours])


def _largest_square(mask: np.ndarray, smallest: int) -> Region | None:
    """About the largest that lies almost wholly in the mask. Text never fills one."""
    sums = np.pad(mask.cumsum(0, dtype=np.int32).cumsum(1, dtype=np.int32), ((1, 0), (1, 0)))
    side = min(mask.shape)
    while side >= smallest:
        filled = sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
        if filled.max() >= 0.9 * side**2:
            top, left = divmod(int(filled.argmax()), filled.shape[1])
            inset = side // 5  # Its rim may lie on paper.
            return left + inset, top + inset, left + side - inset, top + side - inset
        side = side * 3 // 4
    return None


def _grow(distance: np.ndarray, tolerance: int, box: Region) -> Region:
    """A line is paper if it is so on average, since JPEG leaves ripples between a picture and the text beside it."""

    def span(lines: np.ndarray, start: int, stop: int) -> tuple[int, int]:
        blank = np.flatnonzero(lines <= 0.8 * tolerance)
        return int(blank[blank < start].max(initial=-1)) + 1, int(blank[blank >= stop].min(initial=len(lines)))

    while True:
        left, right = span(distance[box[1] : box[3]].mean(0), box[0], box[2])
        top, bottom = span(distance[:, left:right].mean(1), box[1], box[3])
        if (left, top, right, bottom) == box:
            return box
        box = left, top, right, bottom


def _tighten(
    image: Image.Image, loose: list[int], cut: list[bool], colours: np.ndarray, tolerance: int, depth: int
) -> tuple[Region, float]:
    """Each cut side moved in to the pixel at which the paper ends, and the mean share of those edges that is sharp."""
    region, sharpness = list(loose), []
    for side in np.flatnonzero(cut):
        inwards, strip = (1 if side < 2 else -1), list(loose)
        strip[(side + 2) % 4] = loose[side] + inwards * min(depth, loose[side % 2 + 2] - loose[side % 2])
        distance = _distance(_channels_first(image.crop((strip[0], strip[1], strip[2], strip[3]))), colours)
        lines = (distance if side % 2 else distance.T)[::inwards]
        marked = np.minimum(lines / max(4 * tolerance, 1), 1).mean(1)
        edge = int(np.diff(marked).argmax()) + 1
        region[side] += inwards * edge
        sharpness.append(marked[edge : edge + 2].max() - marked[max(edge - 4, 0) : edge].min())
    return (region[0], region[1], region[2], region[3]), float(np.mean(sharpness))
