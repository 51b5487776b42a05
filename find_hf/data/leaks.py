"""How much of the label a file's format and size give away, before anyone looks at the picture."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score

from ..errors import ImageError
from ..images import FORMATS, ImageSource, peek
from .imageset import Row

logger = logging.getLogger(__name__)


def file_features(source: ImageSource) -> list[float]:
    """Format, width, height and shape, from the header alone."""
    with peek(source) as image:
        width, height = image.size
        format = "JPEG" if image.format == "MPO" else image.format
        return [*(float(format == known) for known in FORMATS), width, height, width / height, float(width == height)]


def file_classifier() -> ExtraTreesClassifier:
    """Several trees, since one would lean on a single cue and miss the files that only another gives away."""
    return ExtraTreesClassifier(25, class_weight="balanced", random_state=0)


def file_examples(rows: Iterable[Row], prepare: Callable[[Row], ImageSource]) -> Iterator[tuple[list[float], int]]:
    """The features and the label of each row whose file can be read."""
    for row in rows:
        with suppress(ImageError):
            yield file_features(prepare(row)), row["label"]


def warn_of_leak(rows: Iterable[Row], prepare: Callable[[Row], ImageSource]) -> float | None:
    """The cross-validated balanced accuracy of format and size alone, with a warning if it is far above chance."""
    examples = list(file_examples(rows, prepare))
    features, labels = [own for own, _ in examples], [label for _, label in examples]
    folds = min(5, *np.bincount(np.array(labels, dtype=int), minlength=2))
    if folds < 2:
        return None
    accuracy = float(cross_val_score(file_classifier(), features, labels, cv=folds, scoring="balanced_accuracy").mean())
    if accuracy >= 0.8:
        logger.warning(
            "This data leaks its labels: file format and size alone tell %.0f%% of the images apart. A model can learn "
            "that instead, such as JPEG against PNG. Treat both classes alike: see the matched track of find-bench.",
            100 * accuracy,
        )
    return accuracy
