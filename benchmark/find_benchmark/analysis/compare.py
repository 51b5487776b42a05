"""A paired comparison of two detectors: both are resampled on the same images."""

from collections import defaultdict

import numpy as np

from .cells import mean_replicates
from .measurements import Measurement
from .statistics import UNKNOWN, Estimate, percentile_interval


def paired_difference(first: Measurement, second: Measurement, metric: str, pooled: bool = False) -> Estimate:
    """`first` minus `second`, on the images that both have scored."""
    sides = first.parts(pooled), second.parts(pooled)
    unscored: dict[str, np.ndarray] = defaultdict(lambda: np.array(False))
    for part in (*sides[0], *sides[1]):
        unscored[part.revision] = unscored[part.revision] | part.unscored
    ours, theirs = (mean_replicates([part.without(unscored[part.revision]) for part in side], metric) for side in sides)
    return UNKNOWN if ours is None or theirs is None else percentile_interval(ours - theirs)
