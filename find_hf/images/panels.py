"""The pictures of a grid, a side-by-side comparison or a feed, whatever a model's own framing made of them."""

from PIL import Image

from ..model.pages_find import area, find_pictures
from ..model.regions_find import Framing, Region


def find_panels(image: Image.Image, framing: Framing | None = None) -> list[Region]:
    """The pictures in an RGB image, largest first. An image that is scored by its only picture has none."""
    if framing and framing.panels is not None:
        return list(framing.panels)
    found = find_pictures(image)
    if framing and found.region and area(found.region) < area(framing.region or (0, 0, *image.size)) / 2:
        return list(found.panels or [found.region])  # Version 1 of the views misses a picture on a gradient.
    return list(found.panels or ())
