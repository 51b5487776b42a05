"""DetectZoo's image detectors in our runs."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from find_hf.errors import ImageError, UsageError
from find_hf.images import decode, encode, peek, stored_source
from find_hf.scoring import LazySource

from .loading import load_detector


class ZooScorer:
    """One of DetectZoo's image detectors in our runs, with its own threshold moved to 0.5."""

    def __init__(self, name: str, device: str, options: Mapping[str, Any]) -> None:
        """`options` are arguments of the detector's constructor, such as `threshold`."""
        self.detector = load_detector(name, device, options)

    def score_many(self, images: Iterable[LazySource]) -> Iterator[float | ImageError]:
        with tempfile.TemporaryDirectory() as folder:
            for source in images:
                try:
                    path = _as_file(source, Path(folder))
                    yield self._on_our_scale(float(self.detector.predict(str(path)).score))
                except ImageError as error:
                    yield error

    def _on_our_scale(self, score: float) -> float:
        """Keeps the order of scores and each verdict."""
        if not math.isfinite(score):
            raise UsageError(f"DetectZoo's {self.detector.name} gave the score {score}.")
        distance = score - self.detector.threshold
        # Probabilities at 0.5 stay as they are. Larger distances are squeezed into the rest of the range.
        if abs(distance) > 0.499999:
            distance = math.copysign(0.499999 + 1e-6 * (1 - 0.499999 / abs(distance)), distance)
        return max(0.5 + distance, math.nextafter(0.5, 1)) if distance >= 0 else 0.5 + distance


def _as_file(source: LazySource, folder: Path) -> Path:
    """A copy under a name that says nothing of its class."""
    stored = stored_source(source() if callable(source) else source)
    with peek(stored) as image:
        decode(image)
        suffix = (image.format or "png").lower()
    if isinstance(stored, Image.Image):
        stored, suffix = encode(stored, "PNG"), "png"
    path = folder / f"image.{suffix}"
    path.write_bytes(stored if isinstance(stored, bytes) else Path(stored).read_bytes())
    return path
