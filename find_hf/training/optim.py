"""The optimiser and its schedule."""

import math
from collections.abc import Sequence

import torch
from torch import nn

from ..recipes import OptimizerSettings


def create_optimizer(model: nn.Module, settings: OptimizerSettings) -> torch.optim.Optimizer:
    """As in timm, biases, norms and embeddings get no weight decay. `head_lr` is for all outside the backbone."""
    exempt: set[str] = getattr(getattr(model, "backbone", None), "no_weight_decay", set)()
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            lr = settings.lr if name.startswith("backbone.") else settings.head_lr or settings.lr
            decays = parameter.ndim > 1 and name.removeprefix("backbone.") not in exempt
            groups.setdefault((lr, settings.weight_decay * decays), []).append(parameter)
    listed = [
        {"params": params, "lr": lr, "peak_lr": lr, "weight_decay": decay} for (lr, decay), params in groups.items()
    ]
    if settings.name == "sgd":
        nesterov = settings.nesterov and settings.momentum > 0
        return torch.optim.SGD(listed, momentum=settings.momentum, dampening=settings.dampening, nesterov=nesterov)
    kind = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
    return kind(listed, betas=(settings.momentum, 0.999), fused=True)


def lr_factor(settings: OptimizerSettings, step: int, total: int, accuracies: Sequence[float] = ()) -> float:
    """The share of the peak rate at a step, given the validation accuracy of each finished epoch.

    The warm-up is timm's: linear from a tenth, and joined to a cosine that spans the whole run.
    """
    warmup = settings.warmup * total
    if step < warmup:
        return 0.1 + 0.9 * step / warmup
    if settings.schedule == "cosine":
        return 0.5 * (1 + math.cos(math.pi * step / total))
    factor, best, waited = 1.0, -math.inf, 0
    if settings.schedule != "constant":
        for accuracy in accuracies:
            improved = settings.schedule == "plateau" and accuracy > best + 0.001
            best, waited = (accuracy, 0) if improved else (best, waited + 1)
            if waited == settings.decay_epochs:
                factor, waited = factor * (settings.decay or 1), 0
    return factor
