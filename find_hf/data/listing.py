"""Collecting image files, each with what is known about it, into sets by split and generator."""

import os
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..labels import GENERATED, REAL
from ..sources.walking import walk_images
from .files import FileStore
from .imageset import ImageSet
from .names import EXTRA_PHOTOS, SHARED, UNSPLIT, printable

Splits = dict[str, dict[str, ImageSet]]


class Place(NamedTuple):
    """What is known about an image. It is the same for many, so each image takes only a number."""

    label: int
    generator: str
    split: str
    group: str = ""
    kind: str = ""


def images_under(root: Path) -> Iterator[tuple[str, str]]:
    """Each image's path, and that path from the root with forward slashes."""
    prefix = len(os.path.join(root, ""))
    for path in walk_images(str(root), hidden=False):
        yield path, printable(path[prefix:]).replace(os.sep, "/")


def extra_photographs(folders: Sequence[Path]) -> Iterator[tuple[str, str]]:
    for folder in folders:
        for path, id in images_under(Path(os.path.abspath(folder))):
            yield path, f"{printable(folder.name)}/{id}"


def extra_place(places: Iterable[Place]) -> Place:
    """Extra photographs join the training split."""
    return Place(REAL, EXTRA_PHOTOS, "train" if any(place.split == "train" for place in places) else UNSPLIT)


def shares_real_images(fakes: set[str], reals: set[str], unnamed: set[str]) -> bool:
    """Whether real images without a generator are a pool, given the generators that each class has.

    They are not if they pair with generated images that have no generator either, and no one else lacks real images.
    """
    return bool(fakes - reals - unnamed) or (bool(fakes) and not fakes & unnamed)


def sort_into_sets(store: FileStore, rows: Mapping[Place, "array[int]"], own_name: str) -> Splits:
    """Generated images without a generator take the data set's name. So do real ones that are not a pool."""
    places: dict[tuple[str, str], list[Place]] = {}
    all_fakes = {place.generator for place in rows if place.label == GENERATED}
    for split in {place.split for place in rows}:
        here = [place for place in rows if place.split == split]
        fakes, reals = ({place.generator for place in here if place.label == label} for label in (GENERATED, REAL))
        shared = shares_real_images(fakes or all_fakes, reals, {""})
        for place in here:
            name = place.generator or (SHARED if place.label == REAL and shared else own_name)
            places.setdefault((split, name), []).append(place)
    splits: Splits = {}
    for (split, name), members in places.items():
        positions = np.concatenate([np.asarray(rows[place], dtype=np.int64) for place in members])
        positions, first = np.unique(positions, return_index=True)
        numbers = np.arange(len(members), dtype=np.int32).repeat([len(rows[place]) for place in members])[first]
        labels, _, _, groups, kinds = zip(*members, strict=True)
        splits.setdefault(split, {})[name] = ImageSet(
            store,
            positions,
            np.array(labels, dtype=np.int8)[numbers],
            np.broadcast_to(np.array(name, dtype=object), len(positions)),
            *(np.array(values, dtype=object)[numbers] if any(values) else None for values in (groups, kinds)),
        )
    return splits
