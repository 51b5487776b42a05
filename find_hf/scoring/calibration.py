"""Operating points and probabilities, from margins of images that the model was not trained on."""

import math
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from ..errors import UsageError
from ..model.records_find import TIES

PRIOR = 0.5


def photographs_needed(false_alarms: float) -> int:
    return math.ceil(1 / false_alarms - 1e-9) - 1


def operating_point(margins: np.ndarray, false_alarms: float) -> float:
    """The margin that a further photograph of the same kind exceeds with a chance of at most `false_alarms`.

    A new photograph is equally likely to take any rank among n others, so it beats the k-th highest with a chance of
    k / (n + 1). With too few photographs for the rate, this is the highest.
    """
    rank = min(max(math.floor(false_alarms * (len(margins) + 1) + 1e-9), 1), len(margins))
    return float(np.sort(margins)[-rank])


def probability_curve(margins: np.ndarray, labels: np.ndarray, shares: np.ndarray | None = None) -> dict[str, float]:
    """Platt's scaling with both classes weighing the same. His soft targets keep few images from giving certainty.

    `shares` weigh the images within their class, unless some have none.
    """
    counts = np.bincount(labels, minlength=2)[labels]
    shares = np.ones(len(labels)) if shares is None or not shares.all() else shares
    doubt, weight = 1 / (counts + 2), len(labels) * shares / (2 * np.bincount(labels, shares)[labels])
    fit = LogisticRegression(C=1e3).fit(
        np.tile(margins, 2)[:, None], np.r_[labels, 1 - labels], np.r_[weight * (1 - doubt), weight * doubt]
    )
    return {"slope": float(fit.coef_[0, 0]), "intercept": float(fit.intercept_[0]), "prior": PRIOR}


@torch.no_grad()
def move_operating_point(model: Any, generated: np.ndarray, margin: float, **record: object) -> None:
    """Make `margin` the new zero, in the logits themselves. An image's calibrated probability stays as it was."""
    if hasattr(model.config, "logit_shift"):
        model.config.logit_shift -= margin
    else:
        layers = (module for module in model.modules() if isinstance(getattr(module, "bias", None), torch.Tensor))
        biases = [layer.bias for layer in layers if layer.bias.shape == generated.shape]
        if not biases:
            raise UsageError("This model's classifier has no bias into which an operating point can be folded.")
        for bias in biases:  # A distilled model averages two classifiers.
            if generated.any():
                bias[torch.from_numpy(generated)] -= margin
            else:  # A lone logit that means real.
                bias += margin
    if curve := (getattr(model.config, "calibration", None) or {}).get("probability"):
        record["probability"] = curve | {"intercept": curve["intercept"] + curve["slope"] * margin}
    model.config.calibration = record
    vars(model.config).pop(TIES, None)  # How the model was trained stays true of the shifted weights.
