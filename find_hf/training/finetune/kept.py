"""Training a head on a frozen backbone, whose features are computed once and kept in memory."""

from collections.abc import Hashable, Iterable
from typing import Any

import torch
from accelerate import Accelerator
from torch import nn
from tqdm import tqdm

from ...errors import UsageError

Batch = dict[str, torch.Tensor]


class KeptFeatures(nn.Module):
    """Stands in for a model that has `frozen_features`, and gives its output `from_features`.

    In the batches that it keeps and reads, those have the place of `pixel_values`.
    """

    def __init__(self, model: Any, accelerator: Accelerator, micro_batch: int) -> None:
        super().__init__()
        if not hasattr(model, "frozen_features"):
            raise UsageError("feature_draws needs a method whose backbone is frozen, such as univfd or rine.")
        self.model: Any = model
        self._accelerator, self._micro_batch = accelerator, micro_batch
        self._passes: dict[Hashable, list[Batch]] = {}

    def forward(self, pixel_values: torch.Tensor) -> Any:
        return self.model.from_features(pixel_values.to(self._accelerator.device))

    def keep(self, key: Hashable, batches: Iterable[Batch]) -> list[Batch]:
        """The batches are read only if the key is new."""
        if key not in self._passes:
            self.model.eval()
            shown = tqdm(batches, "Features", unit="batch", leave=False, disable=not self._accelerator.is_main_process)
            with torch.no_grad(), self._accelerator.autocast():
                self._passes[key] = [batch | {"pixel_values": self._features(batch["pixel_values"])} for batch in shown]
        return self._passes[key]

    def _features(self, pixel_values: torch.Tensor) -> torch.Tensor:
        """A process's part of a batch may be empty."""
        pixels = pixel_values if len(pixel_values) else pixel_values.new_zeros(1, *pixel_values.shape[1:])
        features = torch.cat([self.model.frozen_features(part) for part in pixels.split(self._micro_batch)])
        return features[: len(pixel_values)].cpu()
