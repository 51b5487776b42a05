"""How much each example counts in a fit."""

from collections import Counter

import numpy as np

from ...labels import GENERATED, REAL
from ...recipes.probe import ProbeSettings
from .features import Features
from .planning import CROP_PAIRS, EVERYDAY, ORIGINALS, TWINS, Form


def example_weights(features: Features, settings: ProbeSettings, chosen: np.ndarray) -> np.ndarray:
    """Half for what is real, and half for what counts as generated. A source weighs as the square root of its size."""
    used, label, form, image = chosen[features.image], features.labels[features.image], features.form, features.image
    sources = list(zip(features.labels, features.sources, strict=True))
    sizes = Counter(sources)
    # A small source's images have been degraded more often, but have no more everyday forms than any other.
    everyday = np.isin(form, EVERYDAY) * np.where(form == Form.GRAINY, settings.grainy_weight, 1)
    counts = np.bincount(image, np.isin(form, EVERYDAY), len(sources)).clip(1)
    per_image = 1 / np.sqrt([sizes[key] for key in sources])[image]
    everyday = everyday * per_image / counts[image]
    distorted = np.zeros(len(form))
    for row, chain in features.chains.items():
        distorted[row] = per_image[row] * all(step.kind not in settings.withheld_distortions for step in chain)

    def even(weights: np.ndarray) -> np.ndarray:
        return np.asarray(used * weights / ((used * weights).sum() or 1))

    def images_of(own: int) -> np.ndarray:
        degraded = even((form == Form.DEGRADED) & (label == own))
        others = even(degraded + settings.view_weight * even(everyday * (label == own)))
        return even(others + even(distorted * (label == own)))

    originals, twins = (settings.twin_weight * even(np.isin(form, forms)) for forms in (ORIGINALS, TWINS))
    noised = settings.noise_weight * even(form == Form.NOISED)
    return np.asarray((even(images_of(REAL) + originals) + even(images_of(GENERATED) + twins + noised)) / 2)


def stage_weights(weights: np.ndarray, forms: np.ndarray, is_last: bool) -> np.ndarray:
    """Only the last stage sees the crop, so the others cannot learn from a crop's twin. Each column sums to 1."""
    kept = weights * (is_last | ~np.isin(forms, CROP_PAIRS))[:, None]
    return np.asarray(kept / kept.sum(0).clip(1e-12), np.float32)
