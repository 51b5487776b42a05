"""An `evaluate` evaluator that hands scores, not just top labels, to `DetectionMetric`."""

import logging
import math
import os
import time
from copy import deepcopy
from typing import Any

from datasets import ClassLabel, Dataset, Image
from evaluate import ImageClassificationEvaluator

from find_hf.errors import ImageError, UsageError
from find_hf.labels import NAMING_HELP, label_from_name
from find_hf.scoring import Detector

from .metric import DetectionMetric

logger = logging.getLogger(__name__)


class DetectionEvaluator(ImageClassificationEvaluator):
    """`compute(model_or_pipeline, data)` takes a folder, Hub id, `default`, `Detector` or transformers pipeline.

    Labels are read by name where the column has names; plain integers are 0 for real and 1 for generated.
    """

    def compute(self, *args: Any, strategy: str = "simple", **kwargs: Any) -> dict[str, Any]:
        """The metric brings its own intervals, so `strategy="bootstrap"` has nothing to add."""
        results: dict[str, Any] = super().compute(*args, **kwargs)
        return results

    def prepare_data(self, data: Dataset, input_column: str, label_column: str) -> tuple[dict[str, Any], Dataset]:
        self.check_required_columns(data, {"input_column": input_column, "label_column": label_column})
        feature = data.features[label_column]
        values = [feature.int2str(value) if isinstance(feature, ClassLabel) else value for value in data[label_column]]
        labels = [label_from_name(value) if isinstance(value, str) else value for value in values]
        if None in labels:
            raise UsageError(f"Cannot tell the class of the label {values[labels.index(None)]!r}. {NAMING_HELP}")
        images = data.select_columns(input_column)
        if isinstance(images.features[input_column], Image):
            images = images.cast_column(input_column, Image(decode=False))
        return {"references": labels}, images

    def prepare_pipeline(self, model_or_pipeline: Any, device: int | None = None, **_: Any) -> Detector:
        if isinstance(model_or_pipeline, Detector):
            return model_or_pipeline
        name = "auto" if device is None else "cpu" if device < 0 else f"cuda:{device}"
        if isinstance(model_or_pipeline, str | os.PathLike):
            return Detector.load(model_or_pipeline, device=name)
        if not hasattr(model_or_pipeline, "image_processor"):
            raise UsageError("Pass a folder, Hub id, Detector or pipeline: a bare model lacks its image processor.")
        # A copy, since a Detector takes its model over.
        pipe = model_or_pipeline
        return Detector.of(deepcopy(pipe.model), pipe.image_processor, device=str(pipe.device), precision="fp32")

    def call_pipeline(self, pipe: Detector, images: Dataset) -> tuple[list[float | ImageError], dict[str, Any]]:
        start = time.perf_counter()
        results = list(pipe.score_many(row[images.column_names[0]] for row in images))
        return results, self._compute_time_perf(start, time.perf_counter(), len(results))

    def predictions_processor(self, predictions: list[float | ImageError], label_mapping: Any) -> dict[str, Any]:
        for row, result in enumerate(predictions):
            if isinstance(result, ImageError):
                logger.warning("Row %d has no score: %s", row, result)
        return {"predictions": [math.nan if isinstance(result, ImageError) else result for result in predictions]}

    def prepare_metric(self, metric: Any) -> Any:
        return DetectionMetric() if metric is None else super().prepare_metric(metric)
