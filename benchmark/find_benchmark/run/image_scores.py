"""A result in memory: a header, and a score for each image."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from find_hf.errors import UsageError

from .header import Header


class ImageScore(BaseModel):
    """`content` is the image's hash. A `shared` image is from a pool of real ones that other subsets have too."""

    id: str
    label: Literal[0, 1]
    score: Annotated[float, Field(ge=0, le=1)] | None = None
    error: str | None = None
    content: str = ""
    generator: str = ""
    kind: str = ""
    group: str = ""
    shared: bool = False

    def line(self) -> str:
        return self.model_dump_json(exclude_defaults=True) + "\n"


class Columns(NamedTuple):
    """A result's rows as arrays. An unscored image has the score NaN, and unknown text is empty.

    `contents` tell the images apart: by their hashes, or where none were stored, by their names. `draws` decide how
    they are resampled. Version 1 always uses the names for that, since it gets hashes only from other results.
    """

    labels: np.ndarray
    scores: np.ndarray
    shared: np.ndarray
    ids: np.ndarray
    contents: np.ndarray
    kinds: np.ndarray
    draws: np.ndarray


@dataclass(frozen=True)
class Result:
    """One detector's scores on one subset and track. `table` reads them, and raises `UsageError` on damage."""

    path: Path
    header: Header
    table: Callable[[], pa.Table] = field(compare=False, repr=False)

    def rows(self) -> Iterator[ImageScore]:
        for row in self.table().to_pylist():
            yield ImageScore(**{name: value for name, value in row.items() if value is not None})

    def columns(self) -> Columns:
        """Results with the same `data_revision` give the same images in the same order."""
        table = self.table().sort_by("content")
        ids, contents, kinds = (table[name].fill_null("").to_numpy() for name in ("id", "content", "kind"))
        shared = table["shared"].fill_null(False).to_numpy()
        if not all(contents):
            contents = np.where(shared, ids, self.header.subset_id + ids)
        labels, scores = table["label"].to_numpy().astype(int), table["score"].to_numpy()
        draws = self.header.listing + ids if self.header.format_version == 1 else contents
        return Columns(labels, scores, shared, ids, contents, kinds, draws)

    def is_whole(self) -> bool:
        try:
            self.table()
        except UsageError:
            return False
        return True
