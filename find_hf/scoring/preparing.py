"""All that is done to an image before the model runs. It imports no PyTorch, so it can run in a light process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..errors import ImageError
from ..images import decode, peek
from ..images.formats import IsVideo
from ..images.frames import Frame, has_later_frames, later_frames
from ..images.inputs import Stored, open_bytes
from ..images.panels import find_panels
from ..images.provenance import Provenance, ProvenanceReader
from ..model.regions_find import Framing, Region
from ..model.views_find import Views
from .assessment import reason_for_doubt
from .inputs import Inputs, ToInputs

# Takes from the decoded image whatever a caller wants besides the score.
Sketcher = Callable[[Image.Image], Any]

_ALIKE = 0.4
_LARGE_PIXELS = 30_000_000
# glibc gives freed blocks of this size back at once. Pillow's usual ones are faster, but it may keep an image's worth.
_LARGE_BLOCK = 64 * 2**20
# A worker process puts here a lock that it shares with the others.
large_image_lock: AbstractContextManager[Any] = threading.Lock()


class Place(NamedTuple):
    """Where a part lies in its file, and the sketch function's value for it alone."""

    region: Region | None
    time: float | None
    page: int | None
    sketch: Any


class Prepared(NamedTuple):
    """A file's main picture: the largest in its first frame.

    Attributes:
        reason: Why it cannot be judged, if it cannot.
        place: None unless it is a part of a file that holds several.
        scene: Frames that look alike have the same number.
        others: The file's other parts.
        unread: How far the file was read, if not to its end.
    """

    inputs: Inputs
    reason: str | None
    sketch: Any
    provenance: Provenance | None = None
    framing: Framing = Framing()
    place: Place | None = None
    scene: int = 0
    others: tuple[Any, ...] = ()
    unread: str | None = None
    is_video: bool = False

    @property
    def pictures(self) -> tuple["Prepared", ...]:
        return (self, *self.others)


@dataclass(frozen=True)
class Preparer:
    """Without `parts`, an image gives its main picture alone. Without `videos`, a video is refused."""

    views: Views | None
    to_inputs: ToInputs
    sketch: Sketcher | None
    reader: ProvenanceReader | None
    parts: bool
    videos: bool

    def __call__(self, source: Stored) -> Prepared:
        try:
            return self._image(source)
        except IsVideo:
            if not self.videos:
                raise
        return self._video(source)

    def _image(self, source: Stored) -> Prepared:
        with peek(source) as stored, one_large_at_a_time(stored):
            image = decode(stored)
            main = self._picture(image)._replace(sketch=self.sketch and self.sketch(image))
            main = main._replace(provenance=self.reader.read(source, stored) if self.reader else None)
            main = self._with_panels(main, image) if self.parts else main
            has_more = self.parts and stored is not source and has_later_frames(stored)
            return self._with_frames(main, image, later_frames(source)) if has_more else main

    def _video(self, source: Any) -> Prepared:
        from ..images.video import open_video

        with open_bytes(source) as file:
            with open_video(file) as video:
                first = next(frames := video.frames())
                main = self._part(first.image, time=first.time)
                main = self._with_frames(main._replace(sketch=main.place and main.place.sketch), first.image, frames)
            provenance = self.reader.read_video(file, video.tags) if self.reader else None
        return main._replace(is_video=True, provenance=provenance)

    def _picture(self, image: Image.Image) -> Prepared:
        framing = self.views.framing(image) if self.views else Framing()
        inputs = self.to_inputs(image, framing)
        return Prepared(inputs, reason_for_doubt(image, inputs.get("pixels"), self.views), None, framing=framing)

    def _part(
        self, image: Image.Image, time: float | None = None, page: int | None = None, region: Region | None = None
    ) -> Prepared:
        return self._picture(image)._replace(place=Place(region, time, page, self.sketch and self.sketch(image)))

    def _with_panels(self, main: Prepared, image: Image.Image) -> Prepared:
        """The main picture stands for the panel in which it lies. One that spans several is no part."""
        others: list[Prepared] = []
        for region in find_panels(image, main.framing if self.views and self.views.find_picture else None):
            panel = image.resize((region[2] - region[0], region[3] - region[1]), Image.Resampling.NEAREST, region)
            if main.framing.region and not main.place and _lies_in(main.framing.region, region):
                main = main._replace(place=Place(region, None, None, self.sketch and self.sketch(panel)))
            else:
                others.append(self._part(panel, region=region)._replace(scene=-1 - len(others)))
        return main._replace(others=tuple(others))

    def _with_frames(self, main: Prepared, first: Image.Image, frames: Iterator[Frame]) -> Prepared:
        looks, later, unread = [_look(first)], [], None
        try:
            for frame in frames:
                own = _look(frame.image)
                scene = next((number for number, look in enumerate(looks) if _is_alike(look, own)), len(looks))
                looks += [own] * (scene == len(looks))
                later.append(self._part(*frame)._replace(scene=scene))
        except ImageError as error:
            unread = str(error)
        if later and not (main.place or main.others):
            main = main._replace(place=Place(None, None if frame.page else 0.0, frame.page and 1, main.sketch))
        return main._replace(others=(*main.others, *later), unread=unread)


def _lies_in(inner: Region, outer: Region) -> bool:
    shared = [max(min(inner[axis + 2], outer[axis + 2]) - max(inner[axis], outer[axis]), 0) for axis in (0, 1)]
    return shared[0] * shared[1] > 0.9 * (inner[2] - inner[0]) * (inner[3] - inner[1])


def _look(image: Image.Image) -> np.ndarray:
    return np.asarray(image.resize((8, 8), Image.Resampling.BOX), np.float32)


def _is_alike(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether they differ by little beside the contrast within each."""
    return bool(np.square(one - other).mean() <= _ALIKE**2 * min(look.var((0, 1)).mean() for look in (one, other)))


@contextmanager
def one_large_at_a_time(image: Image.Image) -> Iterator[None]:
    """To hold while an image is decoded and worked on, so that memory does not grow with the number of workers."""
    if image.width * image.height <= _LARGE_PIXELS:
        yield
        return
    with large_image_lock:
        usual = Image.core.get_block_size()
        Image.core.set_block_size(max(usual, _LARGE_BLOCK))
        try:
            yield
        finally:
            Image.core.set_block_size(usual)
