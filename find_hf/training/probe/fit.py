"""From features to a head: folds, and a fit for each stage."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...errors import UsageError
from ...labels import GENERATED, REAL
from ...model.cascade_find import Hidden
from ...model.heads_find import Head, combine
from ...recipes.probe import ProbeSettings
from .features import Features
from .logistic import solve
from .network import FEWEST_EXAMPLES, NETWORK_SHARE, Weights, main_axes, margins_of, train_networks
from .operating import Operating, settle
from .planning import MADE
from .weighting import example_weights, stage_weights


@dataclass(frozen=True)
class Fit:
    """On standardised features, with a row of `slopes` for each stage.

    `held_out` has each example's margins from a fit without its fold, and `shares` its weight.
    """

    slopes: torch.Tensor
    intercepts: torch.Tensor
    held_out: torch.Tensor
    shares: np.ndarray
    operating: Operating
    hidden: Hidden | None

    @property
    def held_out_margins(self) -> torch.Tensor:
        """With the stages combined, and above zero for generated."""
        return combine(self.held_out, self.operating.bounds) - self.operating.point

    def write_to(self, head: Head) -> None:
        head.set_fit(self.slopes, self.intercepts, self.operating.point, self.operating.bounds, self.hidden)


def fit_heads(features: Features, head: Head, settings: ProbeSettings, selections: Sequence[np.ndarray]) -> list[Fit]:
    """A fit that suits `head`, for each mask over the images. `features.values` must be standardised."""
    if min(np.bincount(features.labels[features.readable & chosen], minlength=2).min() for chosen in selections) < 2:
        raise UsageError("Training needs at least two different readable images of each class.")
    folds, labels = deal_folds(features, settings.folds), features.labels[features.image]
    # Fold -1 leaves nothing out.
    masks = [chosen & (folds != fold) for chosen in selections for fold in (*range(settings.folds), -1)]
    weights = np.stack([example_weights(features, settings, mask) for mask in masks], axis=1)
    targets = torch.from_numpy((labels == GENERATED) | np.isin(features.form, MADE)).float()
    values, widths = features.values, head.widths
    shares = [torch.from_numpy(stage_weights(weights, features.form, width == widths[-1])) for width in widths]
    slopes = torch.zeros(len(masks), len(widths), widths[-1])
    intercepts = torch.zeros(len(masks), len(widths))
    for stage, width in enumerate(widths):
        found, intercepts[:, stage] = solve(values[:, :width], targets, shares[stage], settings.penalty)
        slopes[:, stage, :width] = found.T
    margins = (values @ slopes.flatten(0, 1).T).unflatten(1, intercepts.shape) + intercepts

    axes = main_axes(values, widths) if head.takes_networks else None
    networks: list[Weights] = []
    if axes is not None and settings.units and len(values) >= FEWEST_EXAMPLES:
        slopes, intercepts, margins = (own * (1 - NETWORK_SHARE) for own in (slopes, intercepts, margins))
        places = _hidden(widths, axes, [], 0).places(values, len(widths) - 1)
        for stage in range(len(widths)):
            own = places[:, : (stage + 1) * len(axes)].contiguous()
            networks.append(train_networks(own, targets, shares[stage], settings.units))
            margins[:, :, stage] += torch.cat([margins_of(part, networks[-1]).T for part in own.split(1024)])
            intercepts[:, stage] += networks[-1][-1].flatten()

    fits = []
    for number, chosen in enumerate(selections):
        first, used = number * (settings.folds + 1), chosen[features.image]
        held_out, last = margins[np.arange(len(margins)), first + folds[features.image]], first + settings.folds
        operating = settle(held_out[used], labels[used], features.form[used], weights[used, last], settings)
        hidden = None if axes is None else _hidden(widths, axes, networks, last)
        fits.append(Fit(slopes[last], intercepts[last], held_out, weights[:, last], operating, hidden))
    return fits


def _hidden(widths: Sequence[int], axes: torch.Tensor, networks: Sequence[Weights], column: int) -> Hidden:
    hidden = Hidden(widths, len(axes), networks[0][0].shape[-1] if networks else 0)
    hidden.axes = axes
    for own, (inner, offsets, outer, _) in zip(hidden.networks, networks, strict=True):
        own.load_state_dict({"inner": inner[column].T, "offsets": offsets[column, 0], "outer": outer[column].T})
    return hidden


def deal_folds(features: Features, count: int) -> np.ndarray:
    """A publisher stays whole, since its images share prompts and encoders, unless it is its class's only one.

    Other sources are cut into unbroken stretches, since neighbours by name are often shots of one scene.
    """
    readable, labels, groups = features.readable, features.labels, features.groups
    folds = np.zeros(len(labels), dtype=int)
    several = np.array([len(set(groups[readable & (labels == label)])) > 1 for label in (REAL, GENERATED)])
    grouped, sizes = readable & (groups != "") & several[labels], np.zeros((count, 2))
    for group, _ in Counter(groups[grouped]).most_common():
        members = grouped & (groups == group)
        own = np.bincount(labels[members], minlength=2)
        folds[members] = emptiest = (sizes @ own).argmin()
        sizes[emptiest] += own
    for offset, (label, source) in enumerate(sorted(set(zip(labels, features.sources, strict=True)))):
        rows = np.flatnonzero(readable & ~grouped & (labels == label) & (features.sources == source))
        folds[rows] = (offset + np.arange(len(rows)) * count // max(len(rows), 1)) % count
    return folds
