"""Dealing each batch over the processes, and decoding it in workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from ..collator import Crops, NoiseAugmentingCollator
from ..data.imageset import ImageSet, Row
from ..errors import ImageError
from ..images import ImageSource
from ..seeding import derive_seed

Preprocess = Callable[[Row], ImageSource]


def as_stored(row: Row) -> ImageSource:
    source: ImageSource = row["image"]
    return source


@dataclass
class Share:
    """One process's part of a batch. `crops` is None if it has no readable image."""

    crops: Crops | None
    ids: list[str]
    damaged: dict[str, str]

    def pin_memory(self) -> "Share":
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

    def shares(self, images: ImageSet, seed: int, skip: int = 0) -> Iterator[Share]:
        """This process's share of each batch after the first `skip`. No image is repeated to even the shares out."""
        # The rows themselves travel to the workers as "indices", so only this process reads the store.
        yield from DataLoader(
            _Decoder(self.collator, self.preprocess),
            sampler=self._rows(images, seed, skip),
            batch_size=None,
            collate_fn=_unchanged,
            num_workers=self.workers,
            pin_memory=self.pin,
            generator=torch.Generator(),
        )

    def _rows(self, images: ImageSet, seed: int, skip: int) -> Iterator[list[Row]]:
        start = skip * self.batch_size
        numbered = enumerate(images.select(slice(start, None)), start)
        while batch := list(islice(numbered, self.batch_size)):
            yield [row | {"seed": derive_seed(seed, number)} for number, row in batch[self.rank :: self.processes]]


@dataclass
class _Decoder(Dataset[Share]):
    collator: NoiseAugmentingCollator
    preprocess: Preprocess

    def __getitem__(self, rows: list[Row]) -> Share:
        images, kept, damaged = [], [], {}
        for row in rows:
            try:
                images.append(self.collator.crop({"image": self.preprocess(row)}, row["seed"]))
            except ImageError as error:
                damaged[row["id"]] = str(error)
            else:
                kept.append(row)
        labels, seeds, ids = ([row[column] for row in kept] for column in ("label", "seed", "id"))
        return Share(Crops(torch.stack(images), labels, seeds) if kept else None, ids, damaged)


def _unchanged(share: Any) -> Any:
    return share
