"""DetectZoo's image detectors in our runs."""

import hashlib
import inspect
import json
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from find_hf.errors import ImageError, UsageError
from find_hf.images import decode, encode, peek, stored_source
from find_hf.scoring.detector import LazySource

from .loading import load_detector


def load_scorer(name: str, device: str, options: Mapping[str, Any]) -> "ZooScorer":
    """`options` are arguments of the detector's constructor, such as `threshold`."""
    return ZooScorer(load_detector(name, device, options), options)


class ZooScorer:
    """One of DetectZoo's image detectors in our runs, with its own threshold moved to 0.5."""

    def __init__(self, detector: Any, options: Mapping[str, Any]) -> None:
        self.detector = detector
        self.fingerprint = _fingerprint(detector, options)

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


def _fingerprint(detector: Any, options: Mapping[str, Any]) -> str:
    """DetectZoo has no revisions, so this hashes its version and the detector's code, settings and weights."""
    digest = hashlib.sha256(version("detectzoo").encode())
    if source := getattr(inspect.getmodule(type(detector)), "__file__", None):
        digest.update(Path(source).read_bytes())
    for name, value in sorted(vars(detector).items()):
        if isinstance(value, bool | int | float):
            digest.update(f"{name}={value}".encode())
        elif isinstance(value, torch.nn.Module):
            for tensor in value.state_dict().values():
                digest.update(tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes())
    for name, value in sorted(options.items()):
        digest.update(json.dumps([name, value]).encode())
        if name.startswith("checkpoint"):
            path = Path(str(value)).expanduser()
            for file in filter(Path.is_file, [path, *sorted(path.glob("*"))]):
                with file.open("rb") as weights:
                    digest.update(hashlib.file_digest(weights, "sha256").digest())
    return digest.hexdigest()
