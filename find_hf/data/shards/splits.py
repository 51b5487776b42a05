"""Sorting the rows of shards into splits and generators. Shards that are not asked for are not touched."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from ...errors import UsageError
from ...labels import GENERATED, REAL
from ...seeding import derive_seed
from ..catalog import Catalog
from ..imageset import ImageSet
from ..listing import shares_real_images
from ..names import APART, GENIMAGE, SHARED, UNSPLIT, known_generator, split_in, split_named, words_of
from ..schema import Schema
from .describing import UNASSIGNED
from .shard import Shard
from .store import ROW_BITS, ShardStore


def shard_catalog(name: str, shards: Sequence[Shard], schema: Schema, streaming: bool = False) -> Catalog:
    store = ShardStore(shards, schema, streaming)
    named = [UNSPLIT] * len(shards) if "split" in schema.columns else _splits_by_name(shards)
    folders = [known_generator(shard.name.split("/")[:-1]) for shard in shards]

    @cache
    def sets_of(numbers: tuple[int, ...], split: str) -> dict[str, ImageSet]:
        indexes = store.indexes(numbers)
        said = {value for index in indexes for value in index["split"].unique().dictionary.to_pylist()}
        # A shard's name decides. Where it names no split, its rows may.
        blank = APART if "train" in said else UNSPLIT
        parts = []
        for number, index in zip(numbers, indexes, strict=True):
            rows = np.arange(len(index))
            if named[number] == UNSPLIT:
                splits = _names(index["split"])
                rows = rows[(splits == split) | ((splits == UNSPLIT) & (split == blank))]
            columns = (_names(index[column])[rows] for column in ("generator", "group", "kind"))
            parts.append(((number << ROW_BITS) + rows, index["label"].to_numpy()[rows], *columns))
        if len(numbers) == len(shards) and not any(map(len, indexes)):
            raise UsageError(f"There are no images in {name}.")
        images = ImageSet(store, *map(np.concatenate, zip(*parts, strict=True)))
        _place_real_images(images, [shards[number].generator for number in numbers], numbers)
        return images.by_generator()

    def read(split: str, generators: Sequence[str]) -> dict[str, ImageSet]:
        numbers = tuple(
            number
            for number, folder in enumerate(folders)
            if named[number] in (split, UNSPLIT) and (not generators or folder in (None, *generators))
        )
        return sets_of(numbers, split) if numbers else {}

    return Catalog(name, read, remote=bool(shards[0].file.hub))


def _splits_by_name(shards: Sequence[Shard]) -> list[str]:
    paths = [shard.name.split("/") for shard in shards]
    splits = [split_in([*folders, *words_of(file)]) for *folders, file in paths]
    # The folders that hold a training split.
    homes = {
        tuple(path[: next((at for at, name in enumerate(path[:-1]) if split_named(name)), -1)])
        for path, split in zip(paths, splits, strict=True)
        if split == "train"
    }
    beside = [any(tuple(path[:depth]) in homes for depth in range(len(path))) for path in paths]
    return [split or (APART if apart else UNSPLIT) for split, apart in zip(splits, beside, strict=True)]


def _names(column: pa.ChunkedArray) -> np.ndarray:
    """As objects that the rows share."""
    values = column.combine_chunks()
    names: np.ndarray = np.array(values.dictionary.to_pylist(), dtype=object)[values.indices.to_numpy()]
    return names


def _place_real_images(images: ImageSet, fallbacks: Sequence[str], numbers: Sequence[int]) -> None:
    generators = images.generators
    fakes = set(generators[images.labels == GENERATED])
    if len(unassigned := np.flatnonzero(generators == UNASSIGNED)):
        if len(fakes) > 1 and not fakes <= GENIMAGE.keys():
            generators[unassigned] = SHARED
        else:
            # GenImage gives each generator real images of its own, so they are dealt out in turn. The seed is fixed,
            # so that everyone tests on the same subsets.
            order = sorted(unassigned.tolist(), key=lambda row: derive_seed("deal", row))
            names = np.array(sorted(fakes) or fallbacks[:1], dtype=object)
            generators[order] = names[np.arange(len(order)) % len(names)]
            return
    # Real images without a generator go with the generated images that have none either, if those need them.
    unnamed = np.flatnonzero(generators == SHARED)
    own = np.array(fallbacks, dtype=object)[np.searchsorted(numbers, images.positions[unnamed] >> ROW_BITS)]
    if not shares_real_images(fakes, set(generators[images.labels == REAL]), set(own)):
        generators[unnamed] = own
