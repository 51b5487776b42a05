"""Finding the pictures in a page, a grid or a frame. It is copied into saved models, and needs no model.

The image is cut into pieces, again and again: along blank lines, or else along a straight edge that runs right across.
A piece is a picture if it has sharp sides and is more than text. Pictures are kept only where all the rest of what they
were cut from is plainly a page, so an ordinary image stays whole. Only brightness is read, since JPEG smears colour.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, count, permutations
from typing import NamedTuple

import numpy as np
from PIL import Image

from .regions_find import Framing, Region

MAX_PANELS = 16
_MIN_SIDE, _MIN_SHARE, _MAX_ASPECT = 96, 0.008, 4  # Anything else is an icon, an avatar or a banner.
_SAMPLES = 64  # Every line is read, at this many places.
# The share of a line that is sharp: where it may be an edge, where it is worth a cut, and where chance is ruled out.
_FAINT, _SEAM, _SURE = 0.4, 0.55, 0.75
_BLEED = 16  # How far JPEG smears a picture into the paper around it.
_INK = 60  # Of 255: the contrast that text has at least.
_DRAWN = 0.65  # Paper that a program drew is this even, after JPEG too. A generator, like a scanner, leaves noise.
_MAX_PIECES = 300

_Spans = list[tuple[int, int]]


class _Piece(NamedTuple):
    """`edges` is the share of each side that is sharp."""

    region: Region
    edges: list[float]

    def sharpness(self, outer: Region) -> float:
        """Of the sides that it does not share with `outer`. One of three or four may fade into the paper."""
        own = sorted(
            edge for edge, at, limit in zip(self.edges, self.region, outer, strict=True) if abs(at - limit) > 1
        )
        return min(sum(own[1:]) / (len(own) - 1), 2 * own[1]) if len(own) > 2 else min(own, default=1)


class _Lines:
    """A region's columns (axis 0) or rows (axis 1). `edges[i]` is the share of line i that steps sharply from i - 1."""

    def __init__(self, image: Image.Image, region: Region, axis: int) -> None:
        self.region, self.axis, self.length = region, axis, region[axis + 2] - region[axis]
        box, size = list(region), [_SAMPLES, _SAMPLES]
        box[axis], box[axis + 2] = max(region[axis] - 6, 0), min(region[axis + 2] + 6, image.size[axis])
        size[axis] = box[axis + 2] - box[axis]
        read = _grey(image, box, size)
        grey = (read if axis else read.T).take(
            np.arange(-6, self.length + 6) + region[axis] - box[axis], 0, mode="clip"
        )
        steps = np.abs(grey[1:] - grey[:-1])
        # Against the steps 2 or 5 lines away, as one pair may meet a gutter's other side, and against the next ones.
        usual = np.minimum(np.maximum(steps[3:-7], steps[7:-3]), np.maximum(steps[:-10], steps[10:]))
        usual = np.maximum(usual, np.minimum(steps[4:-6], steps[6:-4]))
        # Grass or grain has large steps everywhere, so there it is the even side that shows the edge.
        near = np.maximum(np.maximum(steps[:-2], steps[1:-1]), steps[2:])
        limit = np.minimum(2 * usual + 1, 4 * np.minimum(near[2:-6], near[6:-2]) + 12)
        self.grey, self.steps = grey[6:-6], steps[5:-5]
        self.edges = (self.steps > limit).sum(1, dtype=np.uint8) / _SAMPLES

    def strongest(self, start: int, stop: int, share: float) -> int | None:
        found = start + np.flatnonzero(self.edges[start:stop] >= share)
        return int(found[(self.steps[found].sum(1) * self.edges[found] ** 6).argmax()]) if len(found) else None

    def between_blanks(self, tolerance: int, is_sharp: bool) -> _Spans:
        """A line is blank if it is even or a gradient. So is a clear sky, so a span goes on until it has an edge."""
        bends = np.abs(self.grey[:, 2:] + self.grey[:, :-2] - 2 * self.grey[:, 1:-1])
        marked = (bends > tolerance).sum(1, dtype=np.uint8) > tolerance // 4
        runs = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2).tolist()
        bounds = [(a, b) for a, b in runs if b - a >= _MIN_SIDE // 2 or bends[a:b].max() > _INK]
        limits, spans = [0, *chain(*bounds), self.length], []
        for before, (start, stop), after in zip(limits[::2], bounds, limits[3::2], strict=False):
            if stop - start >= _MIN_SIDE // 2:
                first = self.strongest(max(start - 1, 0), start + _BLEED, _FAINT if start else _SURE)
                last = self.strongest(stop - _BLEED, stop + 2, _FAINT if stop < self.length else _SURE)
                edges = before + np.flatnonzero(self.edges[before : after + 1] >= _FAINT)
                if first is None:
                    first = int(max(edges[edges < start], default=0 if is_sharp and not before else start))
                if last is None:
                    last = int(min(edges[edges > stop], default=after if is_sharp and after == self.length else stop))
                spans.append((first, last))
        return spans

    def beside_seam(self) -> _Spans:
        seam = self.strongest(2, self.length - 1, _SEAM)
        return [(0, seam), (seam, self.length)] if seam else [(0, self.length)]

    def parts(self, spans: _Spans) -> list[Region]:
        left, top, right, bottom = self.region
        return [(left, top + a, right, top + b) if self.axis else (left + a, top, left + b, bottom) for a, b in spans]


def find_pictures(image: Image.Image) -> Framing:
    """The pictures inside an RGB image, of which the largest is scored.

    Generators draw posters and web pages too. So where pictures are a small part of a page that may have been
    generated, the image is scored whole, and they are its panels.
    """
    if min(image.size) < _MIN_SIDE:
        return Framing(panels=())
    whole = (0, 0, *image.size)
    pieces = _pieces(image, whole, whole, count())
    found = sorted((piece.region for piece in pieces), key=area, reverse=True)
    if not found:
        if _lines_of_text(image, whole) < 2:
            return Framing(panels=())
        bare = _evenness(_Lines(image, whole, 1)) > _DRAWN
        return Framing(bare=bare, text=bare or bool(np.median(np.abs(_marks(image, whole, 48))) <= 3), panels=())
    joins = [join for pair in permutations(found, 2) if (join := _continues(image, *pair)) is not None]
    if joins and np.mean(joins) >= 0.5:
        lefts, tops, rights, bottoms = zip(*found, strict=True)
        found = [(min(lefts), min(tops), max(rights), max(bottoms))]
    panels = tuple(found[:MAX_PANELS])
    if sum(map(area, found)) < area(whole) / 4:
        if max(piece.sharpness(whole) for piece in pieces) < 0.9 and not _lines_of_text(image, whole, found):
            return Framing(panels=())
        if _evenness(_Lines(image, whole, 1), found) <= _DRAWN:
            return Framing(panels=panels)
    return Framing(found[0] if area(found[0]) < 0.95 * area(whole) else None, panels=panels * (len(found) > 1))


def _pieces(image: Image.Image, region: Region, outer: Region, visits: Iterator[int]) -> list[_Piece]:
    """What is more than text in a region. `outer` is the nearest region around it that has sharp sides."""
    both = [_Lines(image, region, axis) for axis in (0, 1)]
    ends = [lines.edges[:2] for lines in both] + [lines.edges[-2:] for lines in both]
    itself = _Piece(region, [float(end.max()) for end in ends])
    is_sharp = itself.sharpness(outer) >= _FAINT
    smallest = _MIN_SHARE * image.width * image.height
    parts = _cut(both[0], both[1], is_sharp) if next(visits) < _MAX_PIECES else []
    parts = [part for part in parts if min(_sides(part)) >= _MIN_SIDE and area(part) >= smallest]
    pieces = [piece for part in parts for piece in _pieces(image, part, region if is_sharp else outer, visits)]
    whole = (0, 0, *image.size)
    sharper = [piece.sharpness(whole) > max(itself.sharpness(whole) + 0.1, _SURE) for piece in pieces]
    if pieces and (not is_sharp or all(sharper)):
        return pieces
    return _pictures(image, both[1], pieces) or [itself] * (bool(pieces) or _is_filled(image, region))


def _cut(columns: _Lines, rows: _Lines, is_sharp: bool) -> list[Region]:
    """The parts after the surest cut that there is."""
    sharper = max(columns, rows, key=lambda lines: lines.edges[2:-2].max())
    seam = sharper.edges[2:-2].max()
    cuts = [(rows, 2), (columns, 2)]
    cuts.insert(0 if seam >= 0.9 else 2, (sharper, 0))
    if seam >= _FAINT or not is_sharp:  # Compression ripples the paper.
        cuts += [(rows, 10), (columns, 10)]
    for lines, tolerance in cuts:
        spans = lines.between_blanks(tolerance, is_sharp) if tolerance else lines.beside_seam()
        if spans != [(0, lines.length)]:
            return lines.parts(spans)
    return []


def _pictures(image: Image.Image, rows: _Lines, pieces: list[_Piece]) -> list[_Piece]:
    """The pictures among a region's pieces, if all the rest of it is plainly a page."""
    outer = rows.region
    shaped = [piece for piece in pieces if max(_sides(piece.region)) <= _MAX_ASPECT * min(_sides(piece.region))]
    sizes = np.array([_sides(piece.region) for piece in shaped])
    # A faint edge is believed where it makes cells of one size. A drawing's flat shapes are no cells.
    sure = [
        piece.region
        for piece, size in zip(shaped, sizes, strict=True)
        if piece.sharpness(outer) >= (_FAINT if (np.abs(sizes - size) <= 4 + size / 50).all(1).sum() > 1 else _SURE)
    ]
    if len(sure) > 1 and not any(_is_shaded(image, region) for region in sure):
        return []
    if len(pieces) == len(shaped) == 1:
        only = pieces[0].region
        is_enclosed = any(outer[axis] < only[axis] and only[axis + 2] < outer[axis + 2] for axis in (0, 1))
        # With an edge on one side it may be a floor or the sea, and with none an object on a backdrop.
        if not (sure and (is_enclosed or area(only) > 0.6 * area(outer))):
            is_margin = sure and _sides(outer) != image.size and _evenness(rows, [only]) > 0.95
            is_page = _evenness(rows, [only]) > _DRAWN and _lines_of_text(image, outer, [only]) > (0 if sure else 4)
            return pieces if is_margin or is_page else []
    covered = sum(map(area, sure))
    if not sure or sum(area(piece.region) for piece in pieces) > 2.2 * covered:
        return []
    is_pair = len(pieces) == 2 and abs(2 * _sides(sure[0])[0] / _sides(outer)[0] - 1) < 0.1
    if len(sure) == 1 < len(pieces) and sum(a != b for a, b in zip(sure[0], outer, strict=True)) < 2 and not is_pair:
        return []
    # Beside sure pictures, an object on a backdrop of the paper's colour is one too.
    kept = [piece for piece in shaped if piece.region in sure or area(piece.region) > covered / len(sure) / 5]
    found = [piece.region for piece in kept]
    rest = rows.steps[_around(outer, found, rows.steps.shape)]
    is_page = rest.size < rows.steps.size / 4 or (rest <= 3).mean() > 0.6 or _lines_of_text(image, outer, found) > 1
    return kept if is_page else []


def _continues(image: Image.Image, one: Region, other: Region) -> bool | None:
    """Whether one scene runs on into the next piece, as behind a window's bars. None if they are not neighbours."""
    for axis in (0, 1):
        start, stop = max(one[1 - axis], other[1 - axis]), min(one[3 - axis], other[3 - axis])
        gap = other[axis] - one[axis + 2] + 5
        if stop - start >= _MIN_SIDE and 0 < gap < _MIN_SIDE - 3:
            places = (one[axis + 2] - 3 + gap * step for step in range(-1, 3))
            boxes = ((start, at, stop, at + 1) if axis else (at, start, at + 1, stop) for at in places)
            lines = np.stack([_grey(image, box, (_SAMPLES, 1) if axis else (1, _SAMPLES)).ravel() for box in boxes])
            before, across, after = np.abs(np.diff(lines, axis=0)).mean(1)
            unrelated = np.abs(lines[1][:, None] - lines[2]).mean()
            is_smooth = across < min(0.8 * (before + after), (0.9 - gap / 300) * unrelated)
            return bool(is_smooth) and not _are_alike(image, one, other)
    return None


def _is_filled(image: Image.Image, region: Region) -> bool:
    """Whether marks fill some part of it, as text and lines never do."""
    marks = np.abs(_marks(image, region, 48)).reshape(8, 6, 8, 6)
    ripple = np.maximum(marks.max((1, 3), keepdims=True) // 10, 3)  # What JPEG does to the paper around strong ink.
    surely, faintly = ((marks > limit).mean((1, 3)).max() > 0.9 for limit in (ripple, 3))
    return bool(surely or (faintly and _lines_of_text(image, region) < 2))


def _are_alike(image: Image.Image, one: Region, other: Region) -> bool:
    """Whether they are two versions of one picture, as in a comparison."""
    first, second = (_marks(image, region, 24).ravel().astype(float) for region in (one, other))
    return bool(first @ second > 0.4 * np.linalg.norm(first) * np.linalg.norm(second))


def _is_shaded(image: Image.Image, region: Region) -> bool:
    """Whether it has many shades, as flat colours and their outlines do not."""
    counts = np.bincount(_grey(image, region, (48, 48)).ravel() // 4)
    return bool(np.sort(counts)[-8:].sum() < 0.85 * counts.sum())


def _lines_of_text(image: Image.Image, region: Region, pictures: Sequence[Region] = ()) -> int:
    """How many lie around the pictures. Strokes that are not mostly in thin rows are a drawing's, and count as none."""
    strokes = (np.abs(np.diff(_grey(image, region, (257, 512)))) > 40) & _around(region, pictures, (512, 256))
    counts = strokes.sum(1)
    heights = np.diff(np.flatnonzero(np.diff(counts >= 10, prepend=False, append=False)))[::2]
    are_thin = heights.max(initial=0) < max(80, 512 * _MIN_SIDE / 2 / _sides(region)[1])
    return len(heights) if are_thin and counts[counts >= 10].sum() > 0.6 * counts.sum() else 0


def _evenness(rows: _Lines, pictures: Sequence[Region] = ()) -> float:
    """The share of the paper around the pictures that is perfectly even."""
    steps = rows.steps[_around(rows.region, pictures, rows.steps.shape)]
    return float((steps == 0).sum() / max((steps < 8).sum(), 1))


def _around(region: Region, pictures: Sequence[Region], shape: tuple[int, ...]) -> np.ndarray:
    """Which of a region's samples lie outside the pictures."""
    y, x = (region[a] + (np.arange(n) + 0.5) * _sides(region)[a] / n for a, n in zip((1, 0), shape, strict=True))
    around = np.ones(shape, bool)
    for left, top, right, bottom in pictures:
        around[np.ix_((top <= y) & (y < bottom), (left <= x) & (x < right))] = False
    return around


def _marks(image: Image.Image, region: Region, samples: int) -> np.ndarray:
    """How a region differs from its paper, which may be a gradient."""
    grey = _grey(image, region, (samples, samples))
    for axis in (1, 0):
        grey = grey - np.sort(grey, axis).take([samples // 2], axis)
    return grey


def _grey(image: Image.Image, box: Sequence[int], size: Sequence[int]) -> np.ndarray:
    samples = image.resize((size[0], size[1]), Image.Resampling.NEAREST, (box[0], box[1], box[2], box[3]))
    return np.asarray(samples.convert("L")).astype(np.int16)


def _sides(region: Region) -> tuple[int, int]:
    return region[2] - region[0], region[3] - region[1]


def area(region: Region) -> int:
    return (region[2] - region[0]) * (region[3] - region[1])
