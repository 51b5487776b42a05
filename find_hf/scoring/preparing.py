"""All that is done to an image before the model runs. It imports no PyTorch, so it can run in a light process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from PIL import Image

from ..images import decode, peek
from ..images.inputs import Stored
from ..images.provenance import Provenance, ProvenanceReader
from ..model.regions_find import Framing
from ..model.views_find import Views
from .assessment import reason_for_doubt
from .inputs import Inputs, ToInputs

# Takes from the decoded image whatever a caller wants besides the score.
Sketcher = Callable[[Image.Image], Any]

_LARGE_PIXELS = 30_000_000
# glibc gives freed blocks of this size back at once. Pillow's usual ones are faster, but it may keep an image's worth.
_LARGE_BLOCK = 64 * 2**20
# A worker process puts here a lock that it shares with the others.
large_image_lock: AbstractContextManager[Any] = threading.Lock()


class Prepared(NamedTuple):
    """`reason` says why the image cannot be judged, if it cannot."""

    inputs: Inputs
    reason: str | None
    sketch: Any
    provenance: Provenance | None = None
    framing: Framing = Framing()


def prepare(
    views: Views | None, to_inputs: ToInputs, sketch: Sketcher | None, reader: ProvenanceReader | None, source: Stored
) -> Prepared:
    with peek(source) as stored, one_large_at_a_time(stored):
        image = decode(stored)
        framing = views.framing(image) if views else Framing()
        inputs = to_inputs(image, framing)
        reason = reason_for_doubt(image, inputs.get("pixels"), views)
        provenance = reader.read(source, stored) if reader else None
        return Prepared(inputs, reason, sketch(image) if sketch else None, provenance, framing)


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
