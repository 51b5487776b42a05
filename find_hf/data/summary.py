"""What was understood of a data set, as a table."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from ..errors import one_line
from .catalog import SPLITS_FOR, Catalog, Purpose
from .copies import count_copies
from .imageset import ImageSet
from .names import APART, UNSPLIT, generator_name

_HEADER = ("subset", "use", "split", "real", "generated", "notes")
_SPLIT_NAMES = {UNSPLIT: "none", APART: "beside train"}
_MAX_ROWS = 60


def summarise(
    data: Catalog, train: Sequence[str] | None = (), test: Sequence[str] | None = (), *, whole: bool = False
) -> str:
    """Local data is shown in full. Of a Hub data set, only these generators are read: () is all, and None is none."""
    if not data.remote:
        train = test = ()
    rows = list(_rows(data, {"train": train, "test": test}))
    shown = [_HEADER, *(rows if whole else rows[:_MAX_ROWS])]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = [f"Data: {one_line(data.name)}"]
    for row in shown:
        cells = (f"{cell:{align}{width}}" for cell, align, width in zip(row, "<<<>><", widths, strict=True))
        lines.append("  ".join(cells).rstrip())
    if len(shown) <= len(rows):
        lines.append(f"and {len(rows) - _MAX_ROWS:,} more rows, which find-hf data lists.")
    if copies := len(np.unique(data.copies)):
        lines.append(f"Left out of the test, as identical to a training image or one of the other class: {copies:,}.")
    return "\n".join(lines)


def _rows(data: Catalog, asked: dict[Purpose, Sequence[str] | None]) -> Iterator[tuple[str, ...]]:
    @cache
    def counted(part: ImageSet, tested: bool) -> np.ndarray:
        """The images of each class, and under them those that are left out."""
        left_out = count_copies(part, data.copies) * tested
        return np.array([np.bincount(part.labels, minlength=2) - left_out, left_out])

    chosen = {purpose: data.chosen(purpose, names) for purpose, names in asked.items() if names is not None}
    # A validation split beside a test split serves only to choose an epoch.
    if not data.remote:
        tests = chosen.pop("test")
        tested = {part for parts in tests.values() for part in parts}
        chosen["val"] = {name: parts for name, parts in data.chosen("val").items() if parts[0] not in tested}
        chosen["test"] = tests
    for purpose, subsets in chosen.items():
        wanted = [generator_name(name) for name in asked.get(purpose) or ()]
        for name, parts in subsets.items():
            split = next(split for split in SPLITS_FOR[purpose] if parts[0] in data.read(split, wanted).values())
            use: str = purpose
            if all(chosen.get(other, {}).get(name) == parts for other in asked):
                if purpose == "train":
                    continue
                use = "train or test"
            counts = np.array([counted(part, purpose == "test") for part in parts])
            (real, generated), left_out = counts.sum(axis=0).tolist()
            notes = [f"{counts[1:, 0].sum():,} real images are shared"] if len(parts) > 1 else []
            notes += [f"{sum(left_out):,} left out"] if any(left_out) else []
            yield _row(name, use, split, real, generated, "; ".join(notes))
    used = {part for subsets in chosen.values() for parts in subsets.values() for part in parts}
    for split in () if data.remote else ("train", "val", "test", APART, UNSPLIT):
        for name, part in data.read(split, ()).items():
            if part not in used:
                real, generated = part.counts().values()
                yield _row(name or data.name, "unused", split, real, generated)


def _row(name: str, use: str, split: str, real: int, generated: int, notes: str = "") -> tuple[str, ...]:
    return one_line(name), use, _SPLIT_NAMES.get(split, split), f"{real:,}", f"{generated:,}", notes
