"""Whether a calibrated model's probabilities and labels hold: on each track, and after each kind of damage."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from scipy.special import expit, logit

from find_hf.labels import GENERATED, LABEL_NAMES, REAL, UNCERTAIN
from find_hf.scoring import from_pixels

from ..analysis.measurements import Measurement
from ..analysis.statistics import wilson_interval
from .document import Table, Value, percent

Curve = Mapping[str, float]
_BINS, _FEWEST_IN_A_BIN = 5, 10
# Each is a true class, and a label other than the right one.
MISLABELS = {
    "Generated, labelled real": (GENERATED, LABEL_NAMES[REAL]),
    "Generated, uncertain": (GENERATED, UNCERTAIN),
    "Real, flagged": (REAL, LABEL_NAMES[GENERATED]),
    "Real, uncertain": (REAL, UNCERTAIN),
}


class Scored(NamedTuple):
    labels: np.ndarray
    margins: np.ndarray

    @classmethod
    def of(cls, measurement: Measurement) -> "Scored":
        images = measurement.by_model[0]
        return cls(images.labels[~images.unscored], logit(images.scores[~images.unscored].clip(1e-9, 1 - 1e-9)))

    def where(self, mask: np.ndarray) -> "Scored":
        return Scored(self.labels[mask], self.margins[mask])


def mislabels(scored: Scored, curve: Curve) -> Iterator[Value]:
    """The shares that `MISLABELS` names."""
    given = np.array([from_pixels(margin, curve, None).label for margin in scored.margins])
    for truth, label in MISLABELS.values():
        own = given[scored.labels == truth]
        yield percent(wilson_interval(float(np.mean(own == label)), len(own)), interval=True)


def labels_table(tracks: Mapping[str, Scored], curve: Curve) -> Table:
    rows = [[Value(track), *mislabels(scored, curve)] for track, scored in tracks.items()]
    note = "The labels that find-hf detect gives these scores. It also calls tiny, flat and text-only images uncertain."
    return Table("Wrong and uncertain labels", ["Track", *MISLABELS], rows, note)


def strengths(damage: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """For each kind in a leave-out record, its strength in each example, which is NaN where the example lacks it."""
    chains = [dict(sorted(map(tuple, chain))) for chain in damage["chains"]]
    kinds = sorted({kind for chain in chains for kind in chain})
    return {kind: np.array([chain.get(kind, np.nan) for chain in chains]) for kind in kinds}


def reliability_plot(tracks: Mapping[str, Scored], curve: Curve, damage: Mapping[str, Any] | None) -> str:
    """As SVG. The first panel is of the test images, and each further one of the folds' examples with one damage."""
    panels = {"Test images": {track: _points(scored, curve) for track, scored in tracks.items()}}
    if damage:
        held_out = Scored(np.array(damage["labels"]), np.array(next(iter(damage["margins"].values()))))
        for kind, strength in strengths(damage).items():
            halves = {"mild": strength < 0.5, "strong": strength >= 0.5}
            panels[kind] = {name: _points(held_out.where(mask), damage["curve"]) for name, mask in halves.items()}
    environment = Environment(
        loader=PackageLoader(__package__, "page"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return environment.get_template("reliability.svg").render(panels=panels) + "\n"


def _points(scored: Scored, curve: Curve) -> Sequence[tuple[float, float]]:
    """For each bin, the mean probability and the share that is generated. Both classes weigh the same."""
    chances = expit(curve["slope"] * scored.margins + curve["intercept"])
    weights = 1 / np.bincount(scored.labels, minlength=2)[scored.labels]
    bins = np.minimum(chances * _BINS, _BINS - 1).astype(int)
    filled = (bins == number for number in np.flatnonzero(np.bincount(bins) >= _FEWEST_IN_A_BIN))
    return [
        (np.average(chances[own], weights=weights[own]), np.average(scored.labels[own], weights=weights[own]))
        for own in filled
    ]
