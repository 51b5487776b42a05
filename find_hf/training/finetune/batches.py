"""Dealing each batch over the processes, and decoding it in workers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from ...collator import Crops, NoiseAugmentingCollator
from ...data.imageset import ImageSet, Row
from ...errors import ImageError
from ...images.augment import Augment
from ...recipes.finetune import FineTuneRecipe
from ...seeding import derive_seed
from ..trainer import Preprocess, Run, as_stored


@dataclass
class Portion:
    """One process's part of a batch. `crops` is None if it has no readable image.

    `outcomes` has each row's id, its label, and the reason why it cannot be read or else None.
    """

    crops: Crops | None
    outcomes: list[tuple[str, int, str | None]]

    def pin_memory(self) -> "Portion":
        if self.crops:
            self.crops = self.crops._replace(images=self.crops.images.pin_memory())
        return self


@dataclass
class Loader:
    """Batches that are the same, image for image and crop for crop, for any number of processes and workers."""

    collator: NoiseAugmentingCollator
    batch_size: int
    preprocess: Preprocess = as_stored
    rank: int = 0
    processes: int = 1
    workers: int = 0
    pin: bool = False

    def portions(self, images: ImageSet, seed: int, skip: int = 0) -> Iterator[Portion]:
        """This process's portion of each batch after the first `skip`. No image is repeated to even them out."""
        # The rows themselves travel to the workers as "indices", so only this process reads the store.
        yield from DataLoader(
            _Decoder(self.collator, self.preprocess),
            sampler=self._rows(images, seed, skip),
            batch_size=None,
            num_workers=self.workers,
            pin_memory=self.pin,
            generator=torch.Generator(),
        )

    def _rows(self, images: ImageSet, seed: int, skip: int) -> Iterator[list[Row]]:
        """Only this process's rows are read."""
        numbers = np.arange(skip * self.batch_size, len(images))
        rows = iter(images.select(numbers[numbers % self.batch_size % self.processes == self.rank]))
        for start in range(skip * self.batch_size, len(images), self.batch_size):
            own = range(start + self.rank, min(start + self.batch_size, len(images)), self.processes)
            yield [next(rows) | {"seed": derive_seed(seed, number)} for number in own]


def create_loader(recipe: FineTuneRecipe, run: Run) -> Loader:
    augment, noise, accelerator = Augment(recipe.augment, run.processor), recipe.noise, run.accelerator
    collator = NoiseAugmentingCollator(
        run.processor, noise.epsilon, noise.kinds, augment=augment, erase=recipe.augment.erase, seed=run.seed
    )
    return Loader(
        collator,
        recipe.batch_size,
        run.preprocess,
        rank=accelerator.process_index,
        processes=accelerator.num_processes,
        workers=run.hardware.workers_on(accelerator.device),
        pin=accelerator.device.type == "cuda",
    )


@dataclass
class _Decoder(Dataset[Portion]):
    collator: NoiseAugmentingCollator
    preprocess: Preprocess

    def __getitem__(self, rows: list[Row]) -> Portion:
        images, kept = [], []
        outcomes: list[tuple[str, int, str | None]] = []
        for row in rows:
            try:
                images.append(self.collator.crop({"image": self.preprocess(row)}, row["seed"]))
            except ImageError as error:
                outcomes.append((row["id"], row["label"], str(error)))
            else:
                outcomes.append((row["id"], row["label"], None))
                kept.append(row)
        labels, seeds = ([row[column] for row in kept] for column in ("label", "seed"))
        return Portion(Crops(torch.stack(images), labels, seeds) if kept else None, outcomes)
