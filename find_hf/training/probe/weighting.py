"""How much each example counts in a fit."""

from collections import Counter

import numpy as np

from ...labels import GENERATED, REAL
from ...recipes.probe import ProbeSettings
from .features import Features
from .planning import CROP_PAIRS, EVERYDAY, ORIGINALS, TWINS, Role


def example_weights(features: Features, settings: ProbeSettings, chosen: np.ndarray) -> np.ndarray:
    """Half for what is real, and half for what counts as generated. A source weighs as the square root of its size."""
    used, label, role, image = chosen[features.image], features.labels[features.image], features.role, features.image
    sources = list(zip(features.labels, features.sources, strict=True))
    sizes = Counter(sources)
    # A small source's images have been degraded more often, but have no more everyday forms than any other.
    everyday = np.isin(role, EVERYDAY)
    forms = np.bincount(image, everyday, len(sources)).clip(1)
    everyday = everyday / (np.sqrt([sizes[key] for key in sources]) * forms)[image]

    def even(weights: np.ndarray) -> np.ndarray:
        return np.asarray(used * weights / ((used * weights).sum() or 1))

    def images_of(own: int) -> np.ndarray:
        degraded = even((role == Role.DEGRADED) & (label == own))
        return even(degraded + settings.view_weight * even(everyday * (label == own)))

    originals, twins = (settings.twin_weight * even(np.isin(role, roles)) for roles in (ORIGINALS, TWINS))
    noised = settings.noise_weight * even(role == Role.NOISED)
    return np.asarray((even(images_of(REAL) + originals) + even(images_of(GENERATED) + twins + noised)) / 2)


def stage_weights(weights: np.ndarray, roles: np.ndarray, is_last: bool) -> np.ndarray:
    """Only the last stage sees the crop, so the others cannot learn from a crop's twin. Each column sums to 1."""
    kept = weights * (is_last | ~np.isin(roles, CROP_PAIRS))[:, None]
    return np.asarray(kept / kept.sum(0).clip(1e-12), np.float32)
