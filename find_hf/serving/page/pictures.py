"""A card's pictures: the image, its parts, and the views that the model examined."""

import base64
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ...images import encode
from ...labels import GENERATED, LABEL_NAMES
from ...model.views_find import Box, Views
from ...scoring.assessment import Assessment, Part
from ...scoring.detector import Examined
from ...scoring.rows import fields


class Quality(NamedTuple):
    side: int
    format: str
    level: int


# WebP is the smaller, but too slow for a large picture.
LARGE, MEDIUM, SMALL = Quality(1024, "JPEG", 80), Quality(416, "WEBP", 45), Quality(160, "WEBP", 45)


class Sketch(NamedTuple):
    """What is kept of a decoded image."""

    size: tuple[int, int]
    boxes: list[Box]
    pictures: dict[Quality, str]


def sketch(image: Image.Image, views: Views | None) -> Sketch:
    pictures, reduced = {}, image
    for quality in (LARGE, MEDIUM, SMALL):
        width, height = (max(round(side * _scale(image.size, quality)), 1) for side in image.size)
        reduced = reduced.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2)
        pictures[quality] = _data_url(reduced, quality.format, quality.level)
    return Sketch(image.size, views.boxes(image) if views else [], pictures)


def row_with_pictures(examined: Examined) -> dict[str, Any]:
    """What the upload page draws. `examined` must come from a call with `sketch`."""
    return {**card_fields(examined), "pictures": draw(examined, LARGE)}


def card_fields(examined: Examined) -> dict[str, Any]:
    video = {"video": True} if examined.prepared.is_video else {}
    return {**fields(examined.assessment), "unjudgeable": is_unjudgeable(examined), **video}


def draw(examined: Examined, quality: Quality) -> dict[str, Any]:
    """A view gets pixels of its own only where the picture is too coarse to show it, and never beside a small one."""
    size, boxes, pictures = examined.prepared.sketch
    seen = _seen(examined)[: 1 if examined.stopped_early else None]
    views: list[dict[str, Any]] = [{"size": pixels.shape[1::-1]} for pixels in seen]
    for view, box in zip(views, boxes, strict=False):
        view["box"] = [round(float(edge)) for edge in box]
    for view, pixels in zip(views, seen, strict=True):
        left, top, right, bottom = view.get("box", (0, 0, 0, 0))
        is_coarse = _scale(size, quality) * min(right - left, bottom - top) < min(view["size"])
        if is_coarse and quality != SMALL:
            view["picture"] = _data_url(Image.fromarray(pixels).convert("RGB"), quality.format, quality.level)
    return {"picture": pictures[quality], "size": size, "views": views, "parts": _draw_parts(examined, quality)}


def _draw_parts(examined: Examined, quality: Quality) -> list[dict[str, Any]]:
    """The strongest part is drawn as large as the picture, and the others smaller."""
    parts, smaller = examined.assessment.parts, MEDIUM if quality == LARGE else SMALL
    strongest = strongest_part(examined.assessment)
    return [
        {"picture": drawn.pictures[quality if part is strongest else smaller], "size": drawn.size}
        for part, drawn in zip(parts, examined.part_sketches, strict=True)
    ]


def is_unjudgeable(examined: Examined) -> bool:
    """Whether its score says nothing: it is too small, too flat, or a page with no picture."""
    scored = examined.prepared.pictures if examined.prepared.is_video else [examined.prepared]
    return all(one.reason or ((one.framing.bare or one.framing.text) and examined.assessment.reason) for one in scored)


def strongest_part(found: Assessment) -> Part | None:
    return max(found.parts, key=lambda part: (part.label == LABEL_NAMES[GENERATED], part.margin), default=None)


def _seen(examined: Examined) -> np.ndarray:
    """The model's input as bytes: views, height, width and, unless it is grey, channels."""
    inputs = examined.prepared.inputs
    if "pixels" in inputs:
        seen = inputs["pixels"]
    else:
        values = np.moveaxis(inputs["pixel_values"], -3, -1)
        seen = (255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)
    seen = seen.reshape(-1, *seen.shape[-3:])
    return seen if seen.shape[-1] == 3 else seen[..., 0]


def _scale(size: tuple[int, int], quality: Quality) -> float:
    return min(quality.side / max(size), 1)


def _data_url(image: Image.Image, format: str, level: int | None = None) -> str:
    image.info = {}  # A page that is passed on must not carry a photograph's comments or profile.
    data = encode(image, format, quality=level, method=2)
    return f"data:image/{format.lower()};base64,{base64.b64encode(data).decode()}"
