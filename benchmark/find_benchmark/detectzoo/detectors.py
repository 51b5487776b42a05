"""Our models as DetectZoo's detectors."""

import math
import os
from collections.abc import Sequence
from typing import Any

import detectzoo

from find_hf.errors import ImageError, UsageError
from find_hf.scoring import Detector, pick_device
from find_hf.storage import DEFAULT, resolve_model, shipped_names


class FindDetector(detectzoo.BaseDetector):
    """Any model that `find-hf detect` takes. DetectZoo keys results by name, so give each checkpoint a `title`."""

    name: str
    modality = "image"

    def __init__(
        self,
        checkpoint: str | os.PathLike[str] = DEFAULT,
        title: str | None = None,
        threshold: float = 0.5,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        # DetectZoo flags a score equal to the threshold, and we flag only those above it.
        super().__init__(threshold=math.nextafter(threshold, 1), device=str(pick_device(device)))
        self.checkpoint, self.precision = checkpoint, precision
        self._detector: Detector | None = None
        # A shipped detector is not the method of the FIND paper, and must not be reported under its name.
        self.name = title or (f"find-hf {checkpoint}" if checkpoint in shipped_names() else self.name)

    def predict(self, input_data: Any) -> detectzoo.DetectionResult:
        return self._make_result(self._loaded().score(input_data))

    def predict_batch(self, inputs: Sequence[Any], **kwargs: Any) -> list[detectzoo.DetectionResult]:
        results = []
        for score in self._loaded().score_many(inputs):
            if isinstance(score, ImageError):
                raise score
            results.append(self._make_result(score))
        return results

    def to(self, device: str) -> "FindDetector":
        self._device, self._detector = pick_device(str(device)), None
        return self

    def unload(self) -> None:
        self._detector = None

    def _loaded(self) -> Detector:
        if self._detector is None:
            self._detector = Detector.load(self.checkpoint, device=str(self.device), precision=self.precision)
        return self._detector


class ReconstructionDetector(FindDetector):
    """DIRE or LaRE², which come without weights."""

    def __init__(self, checkpoint: str | os.PathLike[str], **options: Any) -> None:
        kind = resolve_model(checkpoint).config.get("model_type")
        if kind != self.name:
            raise UsageError(f"{checkpoint} is a {kind} model. Train one with find-hf train --method {self.name}.")
        super().__init__(checkpoint, **options)


class DireDetector(ReconstructionDetector):
    pass


class Lare2Detector(ReconstructionDetector):
    pass
