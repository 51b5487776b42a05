"""A selection of labelled images. Choosing rows never reads an image, and tables stay on disk."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from datasets import ClassLabel, Dataset, Features, Image, Value

from ..labels import GENERATED, LABEL_NAMES, REAL
from ..seeding import derive_seed
from .scratch import spool

FEATURES = Features(
    {
        "image": Image(decode=False),
        "label": ClassLabel(names=list(LABEL_NAMES)),
        "generator": Value("string"),
        "id": Value("string"),
    }
)
Row = dict[str, Any]
# Larger selections are known by the size and the end of each file: reading hundreds of gigabytes would take hours.
MAX_HASHED_WHOLE = 20_000


class Store(Protocol):
    """Where the images are: in files, or in shards on disk or on the Hub."""

    def read(self, positions: np.ndarray) -> Iterator[Row]:
        """The `image` and `id` of these rows, in this order."""

    def ids(self, positions: np.ndarray) -> Iterator[str]:
        """The `id` of these rows, with no image read."""

    def addresses(self, positions: np.ndarray) -> Iterator[str]:
        """What `detect` calls these rows, with absolute paths."""

    def describe(self, positions: np.ndarray) -> Iterator[str]:
        """Text that changes when the name or image of one of these rows does. Stored revisions depend on its form."""

    def contents(self, positions: np.ndarray, whole: bool) -> np.ndarray:
        """For each row, 32 bytes that change when its image does, whatever its name."""

    def sizes(self, positions: np.ndarray) -> np.ndarray:
        """The length of each image in bytes."""

    def hashes(self, positions: np.ndarray, whole: bool) -> np.ndarray:
        """Bytes that are equal for equal images. Unless `whole`, they are quick to get and may be equal for others."""

    def download_size(self, positions: np.ndarray) -> int:
        """The bytes of these rows that are not on this machine."""

    def shuffle(self, positions: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A permutation of `range(len(positions))` that `read` can serve cheaply."""


class ImageSet:
    """Rows of a store, as dictionaries with `image` (undecoded), `label`, `generator` and `id`.

    `labels`, `generators`, `groups` and `kinds` have a value for each row, and "" where it is unknown. `shared`
    marks the real images of a pool that serves several generators.
    """

    def __init__(
        self,
        store: Store,
        positions: np.ndarray,
        labels: np.ndarray,
        generators: np.ndarray,
        groups: np.ndarray | None = None,
        kinds: np.ndarray | None = None,
        shared: np.ndarray | None = None,
    ) -> None:
        self.store, self.positions, self.labels, self.generators = store, positions, labels, generators
        unknown = np.broadcast_to(np.array("", dtype=object), len(positions))
        self.groups = unknown if groups is None else groups
        self.kinds = unknown if kinds is None else kinds
        self.shared = np.broadcast_to(False, len(positions)) if shared is None else shared
        # How many test images of each class were left out as copies.
        self.left_out = dict.fromkeys(LABEL_NAMES, 0)

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[Row]:
        for row, label, generator in zip(self.store.read(self.positions), self.labels, self.generators, strict=True):
            yield row | {"label": int(label), "generator": generator}

    def select(self, indices: np.ndarray | Sequence[int] | slice) -> "ImageSet":
        selected = ImageSet(self.store, *(column[indices] for column in self._columns()))
        selected.left_out = self.left_out
        return selected

    @staticmethod
    def join(parts: Sequence["ImageSet"]) -> "ImageSet":
        """Sets of one store, end to end. A row that is in several is kept once."""
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(part._columns() for part in parts), strict=True)
        joined = ImageSet(parts[0].store, *map(np.concatenate, columns))
        if np.diff(np.sort(joined.positions)).all():
            return joined
        return joined.select(np.sort(np.unique(joined.positions, return_index=True)[1]))

    def by_generator(self) -> dict[str, "ImageSet"]:
        return {name: self.select(rows) for name, rows in _rows_by_name(self.generators).items()}

    def counts(self) -> dict[str, int]:
        return {name: int((self.labels == label).sum()) for label, name in enumerate(LABEL_NAMES)}

    def shuffled(self, seed: int) -> "ImageSet":
        return self.select(self.store.shuffle(self.positions, self.labels, np.random.default_rng(seed)))

    def sample(self, limit: int | None, seed: int = 0) -> "ImageSet":
        """At most `limit` rows: the classes in equal numbers, spread over generators and over each one's rows."""
        if limit is None:
            return self
        sizes = [size for size in self.counts().values() if size]
        each = min([limit // max(len(sizes), 1), *sizes])
        return self.select(self._pick((each, each), derive_seed(seed, "sample")))

    def capped(self, limit: int, seed: int) -> "ImageSet":
        """As `sample`, but a class with few rows does not cut the other one down to its size."""
        return self.select(self._pick((limit // 2, limit // 2), derive_seed(seed, "sample")))

    def hold_out(self, share: float, limit: int, seed: int) -> tuple["ImageSet", "ImageSet"]:
        """The rest, and a share of each class that has at least one image and at most half the limit."""
        wanted = [min(max(round(share * size), 1), limit // 2) for size in self.counts().values()]
        held = np.zeros(len(self), dtype=bool)
        held[self._pick(wanted, derive_seed(seed, "hold out"))] = True
        return self.select(~held), self.select(held)

    @cached_property
    def revision(self) -> str:
        """A hash that changes when the selection, its order, or the name or content of an image in it does."""
        digest = hashlib.sha256(self.labels.astype(np.int8).tobytes())
        for text in self.store.describe(self.positions):
            digest.update(text.encode() + b"\0")
        return digest.hexdigest()[:16]

    @cached_property
    def ids(self) -> np.ndarray:
        """Each row's `id`. No image is read for it."""
        return np.fromiter(self.store.ids(self.positions), object, len(self))

    @cached_property
    def digests(self) -> np.ndarray:
        """For each row, text that changes when its image does, whatever its name."""
        text = self.store.contents(self.positions, whole=True).tobytes().hex()
        return np.array([text[start : start + 20] for start in range(0, len(text), 64)], dtype=object)

    def first_copies(self) -> np.ndarray:
        """For each row, the first that has the same bytes. Only images whose quick hashes agree are read whole."""
        firsts = rows = np.arange(len(self))
        for whole in (False, True):
            hashes = self.store.hashes(self.positions[rows], whole)
            rows, hashes = rows[hashes != b""], hashes[hashes != b""]  # Without the files that cannot be read.
            _, first, same, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
            if whole:
                firsts[rows] = rows[first[same]]
            rows = rows[counts[same] > 1]
        return firsts

    def download_size(self) -> int:
        """The bytes that reading these rows would still fetch."""
        return self.store.download_size(self.positions)

    @cached_property
    def content_id(self) -> str:
        """A hash of the labels and the images, which moving, renaming or reordering files does not change."""
        contents = self.store.contents(self.positions, whole=len(self) <= MAX_HASHED_WHOLE)
        digest = hashlib.sha256(str(list(self.counts().values())).encode())
        for label in (REAL, GENERATED):
            digest.update(np.sort(contents[self.labels == label]).tobytes())
        return digest.hexdigest()[:16]

    def to_dataset(self) -> Dataset:
        """The rows as a `datasets.Dataset`. Image files are referred to; images inside shards are copied."""
        dataset = spool(self, FEATURES, batch_size=32)
        _KEPT.append(dataset)
        return dataset

    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.positions, self.labels, self.generators, self.groups, self.kinds, self.shared

    def _pick(self, wanted: Sequence[int], seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        picked = [np.empty(0, dtype=np.int64)]
        for label in (REAL, GENERATED):
            in_class = np.flatnonzero(self.labels == label)
            rows = _rows_by_name(self.generators[in_class])
            groups = [in_class[rows[name]] for name in rng.permutation(sorted(rows))]
            remaining = wanted[label]
            # Smallest first: what a small generator cannot supply goes to the larger ones.
            for done, group in enumerate(sorted(groups, key=len)):
                count = min(len(group), remaining // (len(groups) - done))
                remaining -= count
                # One random row from each of `count` equal stretches, so that sorted data is covered.
                edges = np.arange(count + 1) * len(group) // max(count, 1)
                picked.append(group[rng.integers(edges[:-1], edges[1:])])
        return np.sort(np.concatenate(picked))


def _rows_by_name(names: np.ndarray) -> dict[str, np.ndarray]:
    numbers: dict[str, int] = {}
    codes = np.fromiter((numbers.setdefault(name, len(numbers)) for name in names), np.int32, len(names))
    return dict(zip(numbers, np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()), strict=False))


# Tables derived from a `Dataset` read its file without keeping the object alive, so these stay until exit.
_KEPT: list[Dataset] = []
