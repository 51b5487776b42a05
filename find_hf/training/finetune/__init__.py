"""The trainer that fine-tunes a network with an optimiser, and keeps its best epoch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...data import Catalog
from ...recipes.finetune import FineTuneRecipe
from ..start import Start
from ..trainer import Images, Run, Trainer, require_both_classes
from .holdout import hold_out
from .loop import Loop


@dataclass(frozen=True)
class FineTuneTrainer(Trainer[FineTuneRecipe]):
    """With `holds_out_singly` it ignores groups and copies, as releases up to 0.5 did."""

    holds_out_singly: bool = False
    hardware_options = (
        *Trainer.hardware_options,
        *("micro_batch", "workers", "checkpoint_seconds", "compile", "channels_last"),
    )

    def choose_images(
        self, data: Catalog, generators: Sequence[str], max_samples: int | None, seed: int, start: Start | None
    ) -> Images:
        images, selection = data.load("train", generators).sample(max_samples, seed), self.recipe.selection
        require_both_classes(images, 2, "Training")
        if selection.on == "val":
            validation = data.load("val", generators).sample(max_samples, seed)
            require_both_classes(validation, 1, "Validation")
            return Images(images, validation, selection.on)
        if self.holds_out_singly:
            return Images(*images.hold_out(selection.holdout, selection.max_holdout, seed), selection.on)
        # To compare the images of a data set on the Hub, all would have to be fetched before the first step.
        copies = np.arange(len(images)) if data.remote else images.first_copies()
        return Images(*hold_out(images, copies, selection, seed), selection.on)

    def earlier(self) -> Iterator[Self]:
        yield replace(self, holds_out_singly=True)

    def fit(self, run: Run) -> dict[str, Any]:
        if getattr(run.model.config, "calibration", None):  # It was measured with the weights that are about to change.
            run.model.config.calibration = None
        Loop(self.recipe, run).train()
        return {}
