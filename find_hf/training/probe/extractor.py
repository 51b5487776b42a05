"""The frozen backbone's features of stacks of views."""

import hashlib
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from ...images import open_image
from ...images.photographs import NAMES, photograph
from ...model.tokens_find import vit_depth
from ...recipes.probe import ProbeRecipe
from ...scoring.optimising import fold_normalisation, prepare_for_inference
from ...scoring.rounding import RoundedForTraining, rounding_patches
from ...scoring.runtimes.base import is_x86


class Extractor:
    """`identity` changes with anything but the pixels that could change the features."""

    def __init__(self, model: Any, processor: Any, accelerator: Accelerator, recipe: ProbeRecipe) -> None:
        self.device = accelerator.device
        on_x86 = self.device.type == "cpu" and is_x86()
        rounds = recipe.probe.int8 and on_x86 and vit_depth(model.backbone) > 0
        self.narrow = accelerator.mixed_precision == "bf16" and not rounds
        digest = hashlib.sha256()
        for tensor in model.backbone.state_dict().values():
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
        config = model.config
        self.identity = [digest.hexdigest(), config.backbone, config.backbone_args, config.blocks_read, self.narrow]
        self.identity += [vars(processor.views), processor.image_mean, processor.image_std, *["int8"] * rounds]

        model = deepcopy(model).to(self.device)
        self.normalise = fold_normalisation(model, processor)
        self.model: Any = prepare_for_inference(model, self.device, "bf16" if self.narrow else "fp32")
        self.batch_size, self.width, self.views = recipe.batch_size, len(model.head.mean), processor.views.count
        if rounds:
            with rounding_patches(model.backbone, RoundedForTraining):
                self([processor.views.stack(open_image(photograph(name))) for name in NAMES])

    @torch.inference_mode()
    def __call__(self, stacks: Sequence[np.ndarray]) -> np.ndarray:
        """A row for each stack. Where a stack lacks its whole view, that view's features are NaN."""
        values = np.full((len(stacks), self.width), np.nan, np.float32)
        for count in {len(stack) for stack in stacks}:
            members, size = np.flatnonzero([len(stack) == count for stack in stacks]), self.batch_size
            for rows in np.split(members, range(size, len(members), size)):
                pixels = torch.from_numpy(np.stack([stacks[row] for row in rows])).to(self.device).movedim(-1, -3)
                with torch.autocast(self.device.type, torch.bfloat16, enabled=self.narrow):
                    pixels = self.normalise(pixels)
                    whole = count == self.views
                    found = self.model.features(pixels) if whole else self.model.crop_features(pixels[:, 0])
                values[rows, -found.shape[1] :] = found.float().cpu().numpy()
        return values
