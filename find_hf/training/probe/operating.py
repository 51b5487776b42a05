"""What held-out margins decide: where each stage may exit, the operating point, and the probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...labels import GENERATED, LABEL_NAMES, REAL
from ...model.heads_find import NEVER, combine
from ...recipes.probe import ProbeSettings
from ...scoring.calibration import operating_point, photographs_needed, probability_curve
from .planning import Form

_REAL_PART = 0.2


@dataclass(frozen=True)
class Operating:
    bounds: torch.Tensor
    point: float
    calibration: dict[str, Any]
    metrics: dict[str, float]


def settle(
    held_out: torch.Tensor, labels: np.ndarray, forms: np.ndarray, shares: np.ndarray, settings: ProbeSettings
) -> Operating:
    """`held_out` has a column for each stage."""
    found, distorted = forms == Form.AS_FOUND, (forms == Form.DISTORTED) & (shares > 0)
    ordinary = distorted | np.isin(forms, (Form.AS_FOUND, Form.RESAVED, Form.RECOMPRESSED))

    def point_of(margins: np.ndarray) -> float:
        """Damaged pictures may be flagged more often, by these factors. At 0 the classes are even."""
        rate = settings.false_alarms
        rates = {Form.AS_FOUND: rate, Form.RESAVED: 2 * rate, Form.RECOMPRESSED: 2 * rate, Form.GRAINY: 4 * rate}
        kinds = [(margins[(labels == REAL) & (forms == form)], rate) for form, rate in rates.items()]
        damaged = margins[(labels == REAL) & distorted]
        if len(damaged) >= photographs_needed(1.5 * rate):  # Among fewer, the one worst ruined would set the point.
            kinds.append((damaged, 1.5 * rate))
        return max([0, *(operating_point(kind, rate) for kind, rate in kinds if len(kind))])

    full = held_out[:, -1].numpy()
    bounds = _bounds(held_out.numpy()[ordinary], point_of(full), settings.exit_changes)
    margins = combine(held_out, bounds).double().numpy()
    margins -= (point := point_of(margins))
    right, count = (margins > 0) == labels, int((found & (labels == REAL)).sum())
    rates = {f"val/{name}_accuracy": right[found & (labels == n)].mean() for n, name in enumerate(LABEL_NAMES)}
    metrics = {"val/images": found.sum(), "val/balanced_accuracy": np.mean(list(rates.values())), **rates}
    curve = probability_curve(margins[ordinary], labels[ordinary], shares[ordinary])
    calibration = {
        "false_alarms": max(settings.false_alarms, 1 / (count + 1)),
        "photographs": count,
        "missed": float(1 - right[found & (labels == GENERATED)].mean()),
        "probability": curve | {"real_below": settings.real_below},
    }
    return Operating(bounds, point, calibration, {name: value.item() for name, value in metrics.items()})


def _bounds(margins: np.ndarray, point: float, changes: float) -> torch.Tensor:
    """Each exit may overrule the last stage for an equal part of the share `changes` of the images.

    An exit as real overrules it wherever it leans to generated. It also gets less of that part than an exit as
    generated, since a generated image that leaves among the clearly real ones harms the ranking most.
    """
    *stages, full = margins.T
    bounds, rate = torch.tensor([-NEVER, NEVER]).repeat(len(stages), 1), changes / max(len(stages), 1)
    if rate and len(full) >= photographs_needed(rate):  # Fewer cannot show that an exit is safe.
        for stage, own in enumerate(stages):
            low = -operating_point(np.where(full > 0, -own, -NEVER), rate * _REAL_PART)
            high = operating_point(np.where(full <= point, own, -NEVER), rate * (1 - _REAL_PART))
            bounds[stage] = torch.tensor([min(low, 0), max(high, point)])
    return bounds
