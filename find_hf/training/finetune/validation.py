"""Scoring the images on which the best epoch is chosen."""

from collections.abc import Iterable

import numpy as np
import torch
from accelerate.utils import gather_object
from torch import nn
from torch.nn import functional as F

from ...errors import UsageError
from ...labels import LABEL_NAMES


@torch.no_grad()
def validate(model: nn.Module, batches: Iterable[dict[str, torch.Tensor]], micro_batch: int) -> dict[str, float]:
    """Metrics over the batches of all processes, with each image counted once and both classes weighing the same."""
    model.eval()
    rows: list[tuple[int, float, bool]] = []
    for batch in batches:
        logits = torch.cat([model(pixel_values=part).logits for part in batch["pixel_values"].split(micro_batch)])
        losses = F.cross_entropy(logits.float(), batch["labels"], reduction="none")
        correct = logits.argmax(-1) == batch["labels"]
        rows += zip(batch["labels"].tolist(), losses.tolist(), correct.tolist(), strict=True)
    table = np.array(gather_object(rows), dtype=float).reshape(-1, 3)
    classes = {name: table[table[:, 0] == label] for label, name in enumerate(LABEL_NAMES)}
    for name, part in classes.items():
        if not len(part):
            raise UsageError(f"Validation needs both classes, and none of its {name} images can be read.")
    return {
        "val/images": len(table),
        "val/loss": float(np.mean([part[:, 1].mean() for part in classes.values()])),
        "val/balanced_accuracy": float(np.mean([part[:, 2].mean() for part in classes.values()])),
        **{f"val/{name}_accuracy": float(part[:, 2].mean()) for name, part in classes.items()},
    }
