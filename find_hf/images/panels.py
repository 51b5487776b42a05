"""The pictures of a grid, a side-by-side comparison or a feed."""

import numpy as np
from PIL import Image

from ..model.regions_find import Framing, Region

MAX_PANELS = 16


def find_panels(image: Image.Image, framing: Framing | None = None) -> list[Region]:
    """The pictures in an RGB image, largest first. A single picture has none."""
    grey = np.asarray(image.convert("L"))

    def spans(lines: np.ndarray) -> list[list[int]]:
        edges = np.flatnonzero(np.diff(np.ptp(lines, axis=1) > 5, prepend=False, append=False)).reshape(-1, 2)
        return [span for span in edges.tolist() if span[1] - span[0] >= 96]

    found = [(left, top, right, bottom) for top, bottom in spans(grey) for left, right in spans(grey[top:bottom].T)]
    found.sort(key=lambda box: (box[0] - box[2]) * (box[3] - box[1]))
    return found[:MAX_PANELS] if len(found) > 1 else []
