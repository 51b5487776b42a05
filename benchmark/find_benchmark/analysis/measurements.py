"""A measurement is one detector on one track of a board: the cells of one model, or of models that belong together."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from find_hf.labels import THRESHOLD

from ..run.header import DetectorInfo
from .cells import Cell, ScoredImages, average, mean_replicates, pool
from .statistics import UNKNOWN, Estimate, percentile_interval, wilson_interval


@dataclass(frozen=True, eq=False)
class Measurement:
    """It has one cell for each training subset, test subset and seed."""

    title: str
    track: str
    cells: list[Cell]

    @property
    def detector(self) -> DetectorInfo:
        return self.cells[0].header.detector

    @property
    def is_control(self) -> bool:
        return self.detector.kind == "control"

    @property
    def seeds(self) -> list[int]:
        return sorted({cell.header.detector.seed or 0 for cell in self.cells})

    def only(self, **wanted: object) -> "Measurement":
        """The cells with this `test_subset`, `train_subset` or `seed`."""

        def value(cell: Cell, name: str) -> object:
            return getattr(cell.header if name == "test_subset" else cell.header.detector, name)

        cells = [cell for cell in self.cells if all(value(cell, k) == v for k, v in wanted.items())]
        return Measurement(self.title, self.track, cells)

    @cached_property
    def by_model(self) -> list[ScoredImages]:
        """Each model's scores on all subsets together. A shared image has the score of its largest crop."""
        models = defaultdict(list)
        for cell in sorted(self.cells, key=lambda cell: (-(cell.header.crop or 0), cell.header.data_revision)):
            models[cell.header.detector.train_subset, cell.header.detector.seed].append(cell.images)
        return [pool(parts) for parts in models.values()]

    def parts(self, pooled: bool) -> list[ScoredImages]:
        return self.by_model if pooled else [cell.images for cell in self.cells]

    def figure(self, metric: str, pooled: bool = False) -> Estimate:
        """The mean over the cells, as in the paper, or `pooled`, over all images together."""
        return average(self.parts(pooled), metric)

    def of_kind(self, kind: str) -> list[ScoredImages]:
        """Each model's scores on one kind of real picture."""
        return [images.where(images.kinds == kind) for images in self.by_model]

    def flagged(self, kind: str) -> Estimate:
        parts = self.of_kind(kind)
        if any(part.lacks_much or not len(part.keys) for part in parts):
            return UNKNOWN
        scores = [part.scores[~part.unscored] for part in parts]
        return wilson_interval(float(np.mean([np.mean(own > THRESHOLD) for own in scores])), min(map(len, scores)))

    @property
    def unscored(self) -> set[int]:
        """The keys of the images that one of its models has no score for."""
        return {key for cell in self.cells for key in cell.images.keys[cell.images.unscored].tolist()}

    def unscored_of_kind(self, kind: str) -> set[int]:
        return self.unscored.intersection(self.of_kind(kind)[0].keys.tolist())


def paired_difference(first: Measurement, second: Measurement, metric: str, pooled: bool = False) -> Estimate:
    """`first` minus `second`, on the images that both have scored. Both get the same resamples."""
    sides = first.parts(pooled), second.parts(pooled)
    ways = {(part.revision, int(part.draws.sum())) for side in sides for part in side}
    if len(ways) > len(dict(ways)):  # One side knows the images by their names, and the other by their hashes.
        sides = [replace(p, draws=p.keys) for p in sides[0]], [replace(p, draws=p.keys) for p in sides[1]]
    unscored: dict[str, np.ndarray] = defaultdict(lambda: np.array(False))
    for part in (*sides[0], *sides[1]):
        unscored[part.revision] = unscored[part.revision] | part.unscored
    ours, theirs = (mean_replicates([part.without(unscored[part.revision]) for part in side], metric) for side in sides)
    return UNKNOWN if ours is None or theirs is None else percentile_interval(ours - theirs)
