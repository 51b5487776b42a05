"""What is said about one image: its score, its label, and why it may be uncertain."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image

from ..images.provenance import Provenance
from ..labels import GENERATED, LABEL_NAMES, THRESHOLD, UNCERTAIN, verdict
from ..model.pixels_find import was_wholly_transparent
from ..model.regions_find import Framing
from ..model.views_find import Views

MIN_SIDE = 96
MIN_CONTRAST = 1.5
_DECLARED = {
    "edited": "edited: the file declares that a generator made or changed part of it",
    "possibly generated": "suspected: the file carries a label that it may be generated",
}


@dataclass(frozen=True)
class Part:
    """One picture of a file that holds several: a panel at `region`, a frame at `time` seconds, or a `page`."""

    margin: float
    label: str
    region: tuple[int, int, int, int] | None = None
    time: float | None = None
    page: int | None = None

    @property
    def score(self) -> float:
        return sigmoid(self.margin)


@dataclass(frozen=True)
class Assessment:
    """Attributes:
    margin: The logit of generated less that of real, of which `score` is the sigmoid. It is the pixels' alone.
    probability: The calibrated chance that the image is generated, if a share `prior` of such images is. Both are
        None without a calibration, for an image that cannot be judged, and where metadata decides.
    reason: Why the label is `uncertain`, if it is.
    basis: What decided the label: the `pixels` that `score` is of, another `part`, or `metadata`.
    provenance: What the file says about its origin, if anything.
    region: The part of the upright image that was scored, as left, top, right and bottom. None is all of it.
    parts: The panels or frames that were scored. Empty for a single picture.
    unread: How far a damaged video or animation was read.
    """

    margin: float
    probability: float | None = None
    prior: float | None = None
    reason: str | None = None
    basis: Literal["pixels", "part", "metadata"] = "pixels"
    provenance: Provenance | None = None
    region: tuple[int, int, int, int] | None = None
    parts: tuple[Part, ...] = ()
    unread: str | None = None

    @property
    def score(self) -> float:
        return sigmoid(self.margin)

    @property
    def label(self) -> str:
        if self.reason:
            return UNCERTAIN
        if self.basis == "part":
            return LABEL_NAMES[any(part.label == LABEL_NAMES[GENERATED] for part in self.parts)]
        return LABEL_NAMES[GENERATED] if self.basis == "metadata" else verdict(self.score)


def from_pixels(margin: float, curve: Mapping[str, float] | None, doubt: str | None) -> Assessment:
    """`curve` gives the probability. It was fitted on ordinary images, and says nothing of one that is in `doubt`."""
    if doubt or not curve:
        return Assessment(margin, reason=doubt)
    probability = sigmoid(curve["slope"] * margin + curve["intercept"])
    is_flagged, reason = sigmoid(margin) > THRESHOLD, None
    if not is_flagged and probability > 0.5:
        reason = "borderline: more likely generated than not, but too weakly to be flagged"
    elif not is_flagged and probability > curve.get("real_below", 0.5):
        reason = "borderline: more likely real than not, but too weakly to be cleared"
    elif is_flagged and probability < 0.5:
        reason = "borderline: past this model's operating point, but more likely real than not"
    return Assessment(margin, probability, curve["prior"], reason)


def with_framing(pixels: Assessment, framing: Framing) -> Assessment:
    """Text is never cleared. It can be flagged only if its paper is uneven, as a generator's is."""
    if framing.bare if pixels.label == LABEL_NAMES[GENERATED] else framing.text and not pixels.reason:
        return Assessment(pixels.margin, reason="no picture: a page of text or flat graphics cannot be judged")
    return replace(pixels, region=framing.region)


def with_provenance(pixels: Assessment, provenance: Provenance | None) -> Assessment:
    """Metadata can count against an image, and never for it."""
    found = replace(pixels, provenance=provenance)
    declares = provenance.declares if provenance else None
    if declares is None or (declares != "generated" and pixels.label == LABEL_NAMES[GENERATED]):
        return found
    return replace(found, basis="metadata", reason=_DECLARED.get(declares), probability=None, prior=None)


def sigmoid(value: float) -> float:
    return float(np.exp(-np.logaddexp(0, -value)))


def reason_for_doubt(image: Image.Image, pixels: np.ndarray | None, views: Views | None) -> str | None:
    """`pixels` are the crops that the model sees, if they are known."""
    if was_wholly_transparent(image):
        return "wholly transparent: there is nothing to see"
    needed = min(MIN_SIDE, *views.size) if views else MIN_SIDE
    if min(image.size) < needed:
        return f"too small: {image.width} x {image.height} pixels, and {needed} on each side are needed"
    if pixels is None:
        pixels = np.asarray(image.resize((256, 256), Image.Resampling.NEAREST))
    if contrast(pixels) < MIN_CONTRAST:
        return "too flat: the part that was examined has almost no detail"
    return None


def contrast(pixels: np.ndarray) -> float:
    """The spread of brightness in the busiest crop, apart from gradients and ruled lines."""
    grey = pixels[..., ::2, ::2, :].astype(np.float32) @ np.array([0.299, 0.587, 0.114], np.float32)
    grey -= grey.mean(-1, keepdims=True)
    grey -= grey.mean(-2, keepdims=True)
    return float(grey.std((-2, -1)).max())
