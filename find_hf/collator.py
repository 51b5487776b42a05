"""The training collator: crop and jitter, noised copies, normalise, erase."""

import os
import random
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from timm.data.random_erasing import RandomErasing
from torch.utils.data import get_worker_info

from .images import open_image
from .labels import GENERATED, NAMING_HELP, REAL, label_from_name
from .model.image_processing_find import FindImageProcessor
from .noise import KINDS, add_noised_copies
from .patches import tell_collators_their_purpose
from .seeding import derive_seed, seeded

_MAX_WORKERS = 1024


class Crops(NamedTuple):
    """A batch before its noised copies: channels-first images of 0 to 255, each with a label and a seed."""

    images: torch.Tensor
    labels: list[int]
    seeds: list[int]


class NoiseAugmentingCollator:
    """Makes a batch of `pixel_values` and `labels` in which each real image is joined by a noised, "generated" copy.

    An example has a `label` (or `labels`): 0 for real, 1 for generated. It also has either an `image` (Pillow, path,
    bytes or an undecoded `datasets` image) or `pixel_values` that the processor has made. The copies follow the
    examples.

    A `Trainer` evaluates and predicts with `for_evaluation()` by itself. Use that in a test loader of your own.

    Args:
        image_processor: The model's processor; CLIP's by default.
        epsilon: The noise's standard deviation on the 0 to 255 scale.
        kinds: What to add: `real` (noised reals), `fake` (noised fakes), `pure` (noise on grey, one for each real).
        augment: Turns an RGB image into a training crop. By default the processor's crop is taken at a random place.
            A collator with no `kinds`, `augment` or `erase` gives the views that scoring uses, unless a `Trainer`
            trains with it.
        erase: The probability of timm's random erasing.
        seed: Repeats the noise. By default it is drawn from torch's generator.
    """

    def __new__(cls, *_: Any, **__: Any) -> Self:
        tell_collators_their_purpose()  # Here, since unpickling in another process does not call `__init__`.
        return super().__new__(cls)

    def __init__(
        self,
        image_processor: FindImageProcessor | None = None,
        epsilon: float = 50.0,
        kinds: Collection[str] = ("real",),
        *,
        augment: Callable[[Image.Image], Image.Image] | None = None,
        erase: float = 0.0,
        seed: int | None = None,
    ) -> None:
        if not set(kinds) <= set(KINDS):
            raise ValueError(f"kinds must be a list drawn from {KINDS}, not {kinds!r}.")
        if not epsilon >= 0:
            raise ValueError(f"epsilon must be 0 or more, not {epsilon}.")
        self.image_processor = image_processor or FindImageProcessor()
        self.epsilon, self.kinds, self.augment, self.erase = epsilon, tuple(kinds), augment, erase
        self.training = bool(kinds or augment or erase)
        self.seed = int(torch.randint(2**62, ())) if seed is None else seed
        # Workers get a new copy of the collator each epoch. Counting in shared memory keeps them from starting over.
        self._calls = torch.zeros(_MAX_WORKERS + 1, dtype=torch.int64).share_memory_()

    def for_training(self) -> Self:
        collator = copy(self)
        collator.training = True
        return collator

    def for_evaluation(self) -> Self:
        """A collator that gives each example once, with the views that scoring uses. Labels may be missing."""
        collator = copy(self)
        collator.training, collator.kinds, collator.erase = False, (), 0.0
        collator._calls = self._calls.clone()  # So that evaluating does not change the noise of training.
        return collator

    def __call__(self, examples: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        worker = get_worker_info()
        slot = worker.id + 1 if worker else 0
        self._calls[slot] += 1
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else os.environ.get("RANK", 0)
        seeds = [derive_seed(self.seed, rank, slot, int(self._calls[slot]), row) for row in range(len(examples))]
        images = [self.crop(example, seed) for example, seed in zip(examples, seeds, strict=True)]
        if not self.training and not any(examples[0].get(key) is not None for key in ("label", "labels")):
            return {"pixel_values": self.image_processor.normalize_pixels(torch.stack(images))}
        return self.finish(Crops(torch.stack(images), [_label(example) for example in examples], seeds))

    def crop(self, example: Mapping[str, Any], seed: int) -> torch.Tensor:
        """The first half of the work, which needs a CPU: one example as values of 0 to 255."""
        if "pixel_values" in example:
            return self._denormalize(torch.as_tensor(example["pixel_values"]))
        if "image" not in example:
            raise ValueError(
                f"An example needs 'image' or 'pixel_values', and has {list(example)}. "
                "With Trainer, set remove_unused_columns=False to keep the 'image' column."
            )
        view: Any = (self.augment or self._random_view) if self.training else self.image_processor.pixels
        with seeded(seed):
            image = open_image(example["image"])
            seen = view(self.image_processor.views.coloured(image) if self.training else image)
            return torch.from_numpy(np.array(seen)).movedim(-1, -3)

    def finish(self, crops: Crops) -> dict[str, torch.Tensor]:
        """The second half, which runs on whichever device holds the crops."""
        images, labels, seeds = add_noised_copies(*crops, self.epsilon, self.kinds)
        pixel_values = self.image_processor.normalize_pixels(images)
        if self.erase:
            erase = RandomErasing(self.erase, mode="pixel", device=images.device)
            for image, seed in zip(pixel_values, seeds, strict=True):
                with seeded(derive_seed(seed, "erase"), images.device):
                    erase(image)
        return {"pixel_values": pixel_values, "labels": torch.tensor(labels).to(images.device, non_blocking=True)}

    def _random_view(self, image: Image.Image) -> Image.Image | np.ndarray:
        """A crop at a random place. Where the processor has a whole view, a large random square comes before it."""
        processor, views = self.image_processor, self.image_processor.views
        if not views.whole_view:
            return processor.view(image, (random.random(), random.random()))
        picture = views.picture(image)
        side = min(picture.size) * random.uniform(0.7, 1)
        left, top = (random.uniform(0, length - side) for length in picture.size)
        whole = picture.resize(views.size, views.resample, (left, top, left + side, top + side), reducing_gap=2)
        crops = (processor.view(picture, (random.random(), random.random())) for _ in range(views.crops))
        return np.stack([np.asarray(view) for view in (whole, *crops)])

    def _denormalize(self, pixel_values: torch.Tensor) -> torch.Tensor:
        mean = torch.tensor(self.image_processor.image_mean).view(-1, 1, 1)
        std = torch.tensor(self.image_processor.image_std).view(-1, 1, 1)
        image = 255 * (pixel_values.squeeze(0) * std + mean)
        if image.min() < -1 or image.max() > 256:
            raise ValueError(
                "pixel_values must be normalised with the mean and deviation of this collator's processor."
            )
        return image


def _label(example: Mapping[str, Any]) -> int:
    value = example["label"] if "label" in example else example["labels"]
    label = label_from_name(value) if isinstance(value, str) else int(value)
    if label is None or label not in (REAL, GENERATED):
        raise ValueError(f"A label must be 0 (real) or 1 (generated), not {value!r}. {NAMING_HELP}")
    return label
