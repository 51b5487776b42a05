"""Score files of version 1, migrated as they are read.

They have no hashes of content. They know a data set by its name, and a subset by the `listing` of its files.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from find_hf.errors import ImageError

from .header import Header, digest, is_official
from .image_scores import Result

if TYPE_CHECKING:
    from find_hf.data import ImageSet, Row


def migrated_header(fields: dict[str, Any]) -> dict[str, Any]:
    """With the keys that came later. Version 1 called no test official unless the training was too."""
    if "data_id" in fields:
        return fields
    detector = fields["entrant"]
    record = detector.get("provenance") or {}
    known = {
        "source": "detectzoo" if detector["detector"].startswith("detectzoo:") else "weights",
        "train_data": record.get("data", ""),
        "train_generators": record.get("generators", ()),
    }
    return fields | {
        "entrant": detector | known,
        "data_id": digest(fields["data"]),
        "subset_id": fields["data_revision"],
        "listing": fields["data_revision"],
        "official": is_official(fields["test_subset"], fields["images"] / 2, fields["images"] / 2),
    }


def split(results: Sequence[Result]) -> tuple[list[Result], list[Result]]:
    """Those of version 1, and the later ones."""
    return [r for r in results if r.header.format_version == 1], [r for r in results if r.header.format_version > 1]


def joined_to_later(results: Sequence[Result]) -> list[Result]:
    """Each takes its hashes from a later result on the very same files, and gives way to one for the same cell."""

    def cell(header: Header) -> tuple[Any, ...]:
        return header.detector.name, header.detector.scorer, header.detector.seed, header.test

    def with_hashes(old: Result) -> Result:
        if old.header.data_revision != old.header.listing or not (known := by_listing.get(old.header.listing)):
            return old
        hashes = known.header.model_dump(include={"data_id", "subset_id", "data_revision"})
        return Result(old.path, old.header.model_copy(update=hashes), partial(_with_scores, known, old))

    first, later = split(results)
    by_listing = {result.header.listing: result for result in reversed(later)}
    cells = {cell(result.header) for result in later}
    return later + [old for old in map(with_hashes, first) if cell(old.header) not in cells]


def reusable(old: Result, images: "ImageSet") -> Result:
    """With the hashes of the images that it lists. It scored the pixels under transparency, so those scores go."""

    def table() -> pa.Table:
        rows = old.table()
        scores = pc.if_else(list(map(_is_opaque, images)), rows["score"], None)
        return _with_columns(rows, content=pa.array(images.digests.tolist()), score=scores)

    return replace(old, table=table)


def _with_scores(images: Result, scores: Result) -> pa.Table:
    own = scores.table()
    return _with_columns(images.table(), score=own["score"], error=own["error"])


def _with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def _is_opaque(row: "Row") -> bool:
    from find_hf.images import peek  # Tables need no decoders.

    try:
        with peek(row["image"]) as image:
            return not image.has_transparency_data
    except ImageError:
        return False
