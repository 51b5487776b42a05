"""Stored scores as arrays, with their resampled metrics. Those are cached on disk, by the content of the arrays."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from huggingface_hub import cached_assets_path

from find_hf.disk import FileCache
from find_hf.labels import GENERATED, REAL

from ..run.header import Header, digest
from ..run.results import Result
from .statistics import METRICS, UNKNOWN, Estimate, estimate, percentile_interval, replicates

# Images that fail are seldom typical, so with more than this share of a class unscored there is no figure.
MOST_UNSCORED = 0.2
_CACHE_VERSION = f"1, numpy {np.__version__}"
_CACHE_BYTES = 512 * 2**20
_FEWEST_IMAGES_TO_CACHE = 200
_ARRAYS = ("keys", "labels", "scores", "kinds", "draws")


@dataclass(frozen=True, eq=False)
class ScoredImages:
    """One model's scores, with NaN for an image that has none. An image has the same key in every subset.

    `draws` are the keys by which they are resampled for this model's own figures.
    """

    revision: str
    keys: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    kinds: np.ndarray
    draws: np.ndarray

    @cached_property
    def unscored(self) -> np.ndarray:
        mask: np.ndarray = np.isnan(self.scores)
        return mask

    @property
    def lacks_much(self) -> bool:
        missing, whole = (np.bincount(labels, minlength=2) for labels in (self.labels[self.unscored], self.labels))
        return bool((missing > MOST_UNSCORED * whole).any())

    def where(self, mask: np.ndarray) -> "ScoredImages":
        return ScoredImages(self.revision, *(getattr(self, name)[mask] for name in _ARRAYS))

    def without(self, mask: np.ndarray) -> "ScoredImages":
        """The same images, of which those in `mask` count as unscored."""
        return replace(self, scores=np.where(mask, np.nan, self.scores)) if (mask & ~self.unscored).any() else self

    @cached_property
    def replicates(self) -> dict[str, np.ndarray]:
        drawn = _cached_replicates(self.labels, self.scores, self.draws)
        return drawn | {"caught": drawn["generated_accuracy"], "flagged": 1 - drawn["real_accuracy"]}


def pool(parts: Sequence[ScoredImages]) -> ScoredImages:
    """The images of several subsets together. One that they share keeps its first score."""
    if len(parts) == 1:
        return parts[0]
    keys, *others = (np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS)
    origins = np.repeat(np.arange(len(parts)), [len(part.keys) for part in parts])
    _, first, image = np.unique(keys, return_index=True, return_inverse=True)
    revision = digest([part.revision for part in parts])
    return ScoredImages(revision, keys, *others).where(origins == origins[first][image])


def mean_replicates(parts: Sequence[ScoredImages], metric: str) -> np.ndarray | None:
    """Over the parts that have the classes for this metric. None if one of them lacks too many scores."""
    if any(part.lacks_much for part in parts):
        return None
    defined = [values for part in parts if not np.isnan((values := part.replicates[metric])[0])]
    return np.mean(defined, axis=0) if defined else None


def average(parts: Sequence[ScoredImages], metric: str) -> Estimate:
    """The mean of a metric, in which each part weighs the same."""
    if (values := mean_replicates(parts, metric)) is None:
        return UNKNOWN
    distinct = list({part.revision: part for part in parts}.values())
    if len(distinct) > 1 and (result := percentile_interval(values)).high - result.low > 1e-12:
        return result
    images = pool(distinct)
    real, generated = np.bincount(images.labels[~images.unscored], minlength=2).tolist()
    return estimate(metric, values, real, generated, one_cell=len(distinct) == 1)


@dataclass(frozen=True, eq=False)
class Cell:
    """One model on one test subset and track."""

    header: Header
    images: ScoredImages
    shares_real_images: bool
    some_ids: tuple[str, ...]

    @classmethod
    def read(cls, result: Result) -> "Cell":
        header, columns = result.header, result.columns()
        keys, kinds = _keys(tuple(columns.contents)), np.where(columns.labels == REAL, columns.kinds, "").astype(str)
        images = ScoredImages(
            header.data_revision, keys, columns.labels, columns.scores, kinds, _keys(tuple(columns.draws))
        )
        return cls(header, images, bool(columns.shared.any()), tuple(columns.ids[:20]))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Each metric with its `_low` and `_high`, or None where there is no figure, and the counts of images."""
        scored = np.bincount(self.images.labels[~self.images.unscored], minlength=2).tolist()
        found = {"real": scored[REAL], "generated": scored[GENERATED], "unscored": self.header.images - sum(scored)}
        for name in METRICS:
            found |= average([self.images], name).fields(name)
        return found


@lru_cache(64)
def _keys(names: tuple[str, ...]) -> np.ndarray:
    hashes = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(hashes), "<u8")


@cache
def _cache() -> FileCache:
    return FileCache(cached_assets_path("find-hf", "tables"), _CACHE_BYTES)


def _cached_replicates(labels: np.ndarray, scores: np.ndarray, keys: np.ndarray) -> dict[str, np.ndarray]:
    """A cache that cannot be read or written only costs time."""
    if len(labels) < _FEWEST_IMAGES_TO_CACHE:
        return replicates(labels, scores, keys)
    key = _CACHE_VERSION + hashlib.sha256(labels.tobytes() + scores.tobytes() + keys.tobytes()).hexdigest()
    with suppress(OSError):
        if stored := _cache().get(key):
            return dict(zip(METRICS, np.frombuffer(stored).reshape(len(METRICS), -1), strict=True))
    drawn = replicates(labels, scores, keys)
    with suppress(OSError):
        _cache().put(key, np.stack([drawn[name] for name in METRICS]).tobytes())
    return drawn
