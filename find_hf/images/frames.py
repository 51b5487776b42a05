"""The pictures after the first in an animation, or in a file of several pages."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from ..errors import ImageError
from .decoding import crop_of, peek, pixels_of
from .formats import check_size
from .inputs import Stored, faults_of_the_file

MAX_FRAMES, MAX_PAGES = 32, 1000
# An animation has to be decoded from its start. That ends after this many pixels.
MAX_DECODED = 2 * 10**9
# Not JPEG and ICO: their further pictures are previews, depth maps or other sizes. HEIF's decoder lists none of those.
_ANIMATED, _PAGED = ("GIF", "WEBP", "PNG", "AVIF"), ("TIFF", "HEIF")
_PREVIEW_OR_MASK = 0b101


class Frame(NamedTuple):
    """An upright RGB picture that is shown at `time` seconds, or on a `page` counted from 1."""

    image: Image.Image
    time: float | None = None
    page: int | None = None


def has_later_frames(image: Image.Image) -> bool:
    """Of an image that `peek` has open."""
    try:
        with faults_of_the_file():
            return image.format in _ANIMATED + _PAGED and getattr(image, "is_animated", False)
    except ImageError:  # A second one starts, and is damaged.
        return True


def later_frames(source: Stored) -> Iterator[Frame]:
    """Spread over the file. Raises `ImageError`, which says how far it was read, where the file breaks off."""
    with peek(source) as image:
        yield from _pages(image) if image.format in _PAGED else _shown_longest(image)


def _runs(count: int) -> list[range]:
    """The numbers after 0, in runs of equal length."""
    runs = min(count, MAX_FRAMES) - 1
    return [range(1 + (count - 1) * run // runs, 1 + (count - 1) * (run + 1) // runs) for run in range(runs)]


def _count(image: Any) -> int:
    """With the first that is damaged, if counting means reading them."""
    try:
        with faults_of_the_file():
            if image.format != "TIFF":
                return int(image.n_frames)
            with suppress(EOFError):  # Counting all of its pages would take quadratic time.
                while image.tell() < MAX_PAGES:
                    image.seek(image.tell() + 1)
            return int(image.tell()) + 1
    except ImageError:
        return int(image.tell()) + 2


def _shown_longest(image: Image.Image) -> Iterator[Frame]:
    """One from each run, so that a slide is taken and not the fade beside it."""
    count, crop, time, decoded = _count(image), crop_of(image), 0.0, 0
    for run in [range(1), *_runs(count)]:
        frame, longest = None, -1.0
        for number in run:
            try:
                with faults_of_the_file():
                    image.seek(number)
                    check_size(*image.size)
                    image.load()
            except ImageError as error:
                raise ImageError(f"damaged: only the first {time:.1f} seconds could be read") from error
            duration = (image.info.get("duration") or 0) / 1000
            if number and duration > longest:
                frame, longest = Frame(pixels_of(image, crop).copy(), round(time, 3)), duration
            time += duration
            if (decoded := decoded + max(image.width * image.height, 10**5)) > MAX_DECODED and number < count - 1:
                raise ImageError(f"too long: only the first {time:.1f} seconds were read")
        yield from filter(None, [frame])


def _pages(image: Image.Image) -> Iterator[Frame]:
    for run in _runs(min(count := _count(image), MAX_PAGES)):
        try:
            with faults_of_the_file():
                image.seek(run[-1])
            check_size(*image.size)
            if not getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0) & _PREVIEW_OR_MASK:
                yield Frame(pixels_of(image).copy(), page=run[-1] + 1)
        except ImageError as error:
            raise ImageError(f"damaged: page {run[-1] + 1} could not be read, and no later one was") from error
    if count > MAX_PAGES:
        raise ImageError(f"too long: only the first {MAX_PAGES} pages were sampled")
