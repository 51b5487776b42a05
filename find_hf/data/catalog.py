"""Choosing a data set's generators and splits."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal
from weakref import WeakValueDictionary

import numpy as np

from ..errors import UsageError
from .copies import find_copies, without_copies
from .imageset import ImageSet
from .names import APART, EXTRA_PHOTOS, SHARED, UNSPLIT, generator_name, table_order

Purpose = Literal["train", "val", "test"]
# For each purpose, the splits that can serve it, best first. GenImage has no test split: its `val` is one.
SPLITS_FOR = {"train": ("train", UNSPLIT), "val": ("val", "test"), "test": ("test", "val", APART, UNSPLIT)}
# For each subset: its own images, then the pools of real images that it shares.
Parts = dict[str, list[ImageSet]]


class Catalog:
    """A data set's images by generator and split. `read(split, generators)` may return more generators than asked."""

    def __init__(
        self, name: str, read: Callable[[str, Sequence[str]], dict[str, ImageSet]], remote: bool = False
    ) -> None:
        self.name, self.read, self.remote = name, read, remote
        self._joined: WeakValueDictionary[tuple[ImageSet, ...], ImageSet] = WeakValueDictionary()

    def unsplit(self, generators: Sequence[str] = ()) -> dict[str, ImageSet]:
        """The subsets that are in no split, and so serve any purpose."""
        found = self.parts([UNSPLIT], [generator_name(name) for name in generators])
        return {name: self._join(parts) for name, parts in found.items()}

    def subsets(self, purpose: Purpose, generators: Sequence[str] = ()) -> dict[str, ImageSet]:
        """Each generator's images for a purpose, or only those of the generators named. It may be empty."""
        return {name: self._serving(purpose, name, parts) for name, parts in self.chosen(purpose, generators).items()}

    def load(self, purpose: Purpose, generators: Sequence[str] = ()) -> ImageSet:
        """The subsets as one set, with each shared image once."""
        if not (parts := _distinct(self.chosen(purpose, generators).values())):
            raise UsageError(f"{self.name} has no {purpose} split.")
        return self._serving(purpose, self.name, parts)

    def tests(
        self, generators: Sequence[str] = (), limit: int | None = None, trained_on: Sequence[ImageSet] = ()
    ) -> dict[str, ImageSet]:
        """The test subsets, each a sample of at most `limit` images, without copies.

        Local data is checked whole. On the Hub that would fetch everything, so there the samples are checked against
        each other and against `trained_on`.
        """
        chosen = self.chosen("test", generators)
        samples = {name: self._serving("test", name, parts).sample(limit) for name, parts in chosen.items()}
        if not (self.remote and samples):
            return samples
        copies = find_copies(ImageSet.join(list(samples.values())), trained_on)
        return {name: without_copies(name, images, copies) for name, images in samples.items()}

    @cached_property
    def copies(self) -> np.ndarray:
        """The positions of the images that are left out of the test. On the Hub, only `tests` finds them."""
        if self.remote or not (tests := _distinct(self.chosen("test").values())):
            return np.empty(0, dtype=np.int64)
        # A subset in no split is trained on or tested on, and never both in one run.
        tested = set(tests)
        training = _distinct(parts for parts in self.chosen("train").values() if parts[0] not in tested)
        return find_copies(ImageSet.join(tests), training)

    def chosen(self, purpose: Purpose, generators: Sequence[str] = ()) -> Parts:
        wanted = [generator_name(name) for name in generators]
        found = self.parts(SPLITS_FOR[purpose], wanted)
        if missing := [name for name in wanted if name not in found]:
            # Asking for a name that no generator has lists those at hand without fetching any.
            present = sorted(self.parts(SPLITS_FOR[purpose], ["?"]))
            has = f" It has them for: {', '.join(present[:50])}." if present else ""
            raise UsageError(f"{self.name} has no {purpose} images for {', '.join(missing)}.{has}")
        keep = [name for name in found if not wanted or name in (*wanted, EXTRA_PHOTOS)]
        return {name: found[name] for name in sorted(keep, key=table_order)}

    def parts(self, splits: Sequence[str], wanted: Sequence[str]) -> Parts:
        """Each subset's own images, from the first of these splits that has any, and the real images that it shares.

        Real images without a generator go to every generator. A named set of real images alone, such as `coco/real`,
        goes to the generators that have none, and is a subset of its own if there is no such generator.
        """
        found: Parts = {}
        pools: dict[str, ImageSet] = {}
        for split in splits:
            if wanted and all(name in found for name in wanted) and all(_has_real(found[name]) for name in wanted):
                break
            sets = self.read(split, wanted)
            here = {name: images for name, images in sets.items() if not images.labels.any()}
            pools = here | pools
            for name in sets.keys() - here.keys() - found.keys():
                if sets[name].labels.all():
                    found[name] = [sets[name], *here.values()]
                else:
                    found[name] = [sets[name], *([here[SHARED]] if SHARED in here else [])]
        for parts in found.values():
            if not _has_real(parts):
                parts += pools.values()
        lent = _distinct(parts[1:] for parts in found.values())
        for pool in lent:
            pool.shared = np.broadcast_to(True, len(pool))
        alone = pools.keys() - {pool.generators[0] for pool in lent}
        return {name or self.name: [pools[name]] for name in alone} | found

    def _serving(self, purpose: Purpose, name: str, parts: Sequence[ImageSet]) -> ImageSet:
        return without_copies(name, self._join(parts), self.copies) if purpose == "test" else self._join(parts)

    def _join(self, parts: Sequence[ImageSet]) -> ImageSet:
        """The same parts give the same object, for as long as it is in use."""
        if len(parts) == 1:
            return parts[0]
        key = tuple(sorted(parts, key=lambda part: table_order(part.generators[0])))
        if (joined := self._joined.get(key)) is None:
            joined = self._joined[key] = ImageSet.join(key)
        return joined


def _has_real(parts: Sequence[ImageSet]) -> bool:
    return len(parts) > 1 or not parts[0].labels.all()


def _distinct(subsets: Iterable[Sequence[ImageSet]]) -> list[ImageSet]:
    return list(dict.fromkeys(part for parts in subsets for part in parts))
