"""Teaching a finished cascade more images without the ones that it learned from.

The head keeps a memory: some thousands of its examples, each as a few hundred coordinates. Teaching changes the head's
linear part along those coordinates alone, so its effect on the old examples is known, held down, and calibrated away.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch

from ...labels import GENERATED, REAL
from ...model.cascade_find import CascadeHead, Hidden, Memory
from ...model.heads_find import combine
from ...recipes.probe import ProbeSettings
from .features import Features
from .fit import Fit, deal_folds
from .logistic import solve
from .operating import settle
from .planning import MADE, Form
from .weighting import stage_weights

_EXAMPLES = 5000


@dataclass(frozen=True)
class Remembered:
    """Examples as `Memory` describes them, in floating point."""

    places: torch.Tensor
    margins: torch.Tensor
    shares: torch.Tensor
    labels: torch.Tensor
    forms: torch.Tensor


def remember(model: Any, features: Features, fit: Fit) -> None:
    """Give a newly fitted cascade its memory."""
    assert fit.hidden
    places = fit.hidden.places(features.values, len(fit.slopes) - 1)
    _store(model, fit.hidden, _examples(features, places, fit.held_out, fit.shares))


@torch.no_grad()
def teach(model: Any, features: Features, settings: ProbeSettings) -> Fit:
    """The head with the new images learned, and its memory extended."""
    head: CascadeHead = model.head
    memory: Any = head.memory
    hidden: Any = head.hidden
    stages, labels = range(len(head.widths)), features.labels[features.image]
    directions = torch.block_diag(*map(hidden.directions, stages))
    slopes = head.weight.data * (torch.arange(head.widths[-1]) < torch.tensor(head.widths)[:, None])
    made = np.isin(features.form, MADE)
    shares = ~made * settings.new_weight / np.bincount(labels[~made], minlength=2).clip(1)[labels]
    values = head.standardise(features.values)
    new = _examples(features, values @ directions.T, head.margins(features.values), shares)
    old = Remembered(memory.places * memory.scales, memory.margins, memory.shares, memory.labels, memory.roles)
    both = Remembered(*(torch.cat([getattr(old, f.name), getattr(new, f.name)]) for f in fields(Remembered)))

    folds = np.r_[np.arange(len(old.forms)) % settings.folds, deal_folds(features, settings.folds)[features.image]]
    weights = both.shares.numpy()[:, None] * (folds[:, None] != np.r_[: settings.folds, -1])
    held_out, intercepts, rank = both.margins.clone(), head.intercepts.data.clone(), len(hidden.axes)
    for stage, width in enumerate(head.widths):
        # An old example's target is the answer that the head gave it.
        targets = torch.cat([old.margins[:, stage].sigmoid(), (new.labels == GENERATED).float()])
        places = both.places[:, : (stage + 1) * rank]
        own = torch.from_numpy(stage_weights(weights, both.forms.numpy(), is_last=width == head.widths[-1]))
        changes, shifts = solve(places, targets, own, settings.penalty, both.margins[:, stage])
        held_out[:, stage] += (places @ changes + shifts)[np.arange(len(folds)), folds]
        slopes[stage] += changes[:, -1] @ directions[: len(changes)]
        intercepts[stage] += shifts[-1]

    before = combine(old.margins, head.bounds) + head.bias.data.diff()
    flagged = before[(old.labels == REAL) & (old.forms == Form.AS_FOUND)] > 0
    rate = max(int(flagged.sum()), 1) / (len(flagged) + 1)
    kept = settings.model_copy(update={"false_alarms": rate})
    operating = settle(held_out, both.labels.long().numpy(), both.forms.numpy(), both.shares.numpy(), kept)
    right = (combine(held_out[len(old.forms) :], operating.bounds) > operating.point).numpy() == labels
    metrics = operating.metrics | {"val/new_accuracy": float(right[features.form == Form.AS_FOUND].mean())}
    _store(model, hidden, replace(both, margins=held_out))
    return Fit(slopes, intercepts, held_out, weights[:, -1], replace(operating, metrics=metrics), hidden)


def _examples(features: Features, places: torch.Tensor, margins: torch.Tensor, shares: np.ndarray) -> Remembered:
    labels, forms = (torch.from_numpy(v).to(torch.int8) for v in (features.labels[features.image], features.form))
    return Remembered(places, margins, torch.from_numpy(shares).float(), labels, forms)


def _store(model: Any, hidden: Hidden, examples: Remembered) -> None:
    """Real pictures as found are kept first, since they hold the false-alarm rate."""
    favoured = 1 + 3 * ((examples.labels == REAL) & (examples.forms == Form.AS_FOUND))
    chances = (favoured * _EXAMPLES / favoured.sum()).clamp(max=1) if len(favoured) > _EXAMPLES else favoured * 0 + 1
    rows = torch.rand(len(chances), generator=torch.Generator().manual_seed(0)) < chances
    scales, shares = examples.places.abs().amax(0).clamp_min(1e-12) / 127, (examples.shares / chances)[rows]
    units = len(hidden.networks[0]["inner"]) if hidden.networks else 0
    sizes = {"rank": len(hidden.axes), "units": units, "examples": int(rows.sum())}
    model.config.cascade = model.config.cascade | {"sizes": sizes}
    model.head.memory = Memory(len(model.head.widths), sizes["rank"], sizes["examples"])
    stored = {"margins": examples.margins[rows], "labels": examples.labels[rows], "roles": examples.forms[rows]}
    places = (examples.places[rows] / scales).round()
    model.head.memory.load_state_dict(stored | {"places": places, "scales": scales, "shares": shares / shares.sum()})
