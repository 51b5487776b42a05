"""A card's pictures: the image, the views that the model examined, and which of their parts drove the score."""

import base64
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ...images import encode
from ...model.views_find import Box, Views
from ...scoring.detector import Detector, Examined


class Quality(NamedTuple):
    side: int
    format: str
    level: int


# WebP is the smaller, but too slow for a large picture.
LARGE, MEDIUM, SMALL = Quality(1024, "JPEG", 80), Quality(416, "WEBP", 45), Quality(160, "WEBP", 45)
_RAISES, _LOWERS = (255, 96, 0), (0, 114, 255)
# Regions that move the logit by less than this, all together, stay pale.
_FAINT = 4.0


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


def draw(examined: Examined, evidence: np.ndarray | None, quality: Quality) -> dict[str, Any]:
    """A view gets pixels of its own only where the picture is too coarse to show it, and never beside a small one."""
    size, boxes, pictures = examined.prepared.sketch
    seen = _seen(examined)
    views: list[dict[str, Any]] = [{"size": pixels.shape[1::-1]} for pixels in seen]
    for view, box in zip(views, boxes, strict=False):
        view["box"] = [round(float(edge)) for edge in box]
    for view, pixels in zip(views, seen, strict=True):
        left, top, right, bottom = view.get("box", (0, 0, 0, 0))
        is_coarse = _scale(size, quality) * min(right - left, bottom - top) < min(view["size"])
        if is_coarse and quality != SMALL:
            view["picture"] = _data_url(Image.fromarray(pixels).convert("RGB"), quality.format, quality.level)
    if evidence is not None:
        for view, heat in zip(views, _colours(evidence), strict=True):
            view["heat"] = _data_url(Image.fromarray(heat), "PNG")
    return {"picture": pictures[quality], "size": size, "views": views}


def is_unjudgeable(examined: Examined) -> bool:
    """Whether its pixels can say nothing: it is too small, too flat, or a page with no picture."""
    return bool(examined.prepared.reason or (examined.prepared.framing.bare and examined.assessment.reason))


def evidence_of(detector: Detector, examined: Examined) -> np.ndarray:
    """Where the model cannot say so itself: how far the logit falls when each cell of a grid is made grey."""
    if examined.evidence is not None:
        return examined.evidence
    inputs = examined.prepared.inputs
    name, grey = ("pixels", 128) if "pixels" in inputs else ("pixel_values", 0)
    count = int(np.prod(inputs[name].shape[:-3]))
    cells, rows = 3 if count == 1 else 2, []
    for index, row, column in product(range(count), range(cells), range(cells)):
        covered = inputs[name].copy()
        stack = covered.reshape(count, *covered.shape[-3:])
        view = stack[index] if name == "pixels" else np.moveaxis(stack[index], 0, -1)
        np.array_split(np.array_split(view, cells)[row], cells, axis=1)[column][...] = grey
        rows.append(inputs | {name: covered})
    size = detector.runtime.batch_size
    batches = (detector.runtime.submit(rows[start : start + size])() for start in range(0, len(rows), size))
    margins = np.array([detector.margin(output) for batch in batches for output in batch])
    return np.nan_to_num(examined.assessment.margin - margins).reshape(count, cells, cells)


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


def _colours(evidence: np.ndarray) -> np.ndarray:
    strength = evidence[..., None] / max(np.quantile(np.abs(evidence), 0.95), _FAINT / evidence.size)
    colours = np.where(strength > 0, _RAISES, _LOWERS)
    return np.concatenate([colours, 130 * np.abs(strength).clip(0, 1)], axis=-1).astype(np.uint8)


def _scale(size: tuple[int, int], quality: Quality) -> float:
    return min(quality.side / max(size), 1)


def _data_url(image: Image.Image, format: str, level: int | None = None) -> str:
    image.info = {}  # A page that is passed on must not carry a photograph's comments or profile.
    data = encode(image, format, quality=level, method=2)
    return f"data:image/{format.lower()};base64,{base64.b64encode(data).decode()}"
