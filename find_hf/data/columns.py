"""Reading the class, generator and name of the rows of an Arrow or Parquet shard, by name and never by order."""

import hashlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Features

from ..errors import UsageError
from ..labels import LABEL_NAMES, NAMING_HELP, label_from_name
from .names import generator_in, generator_name, label_in

# The generator of reals that belong to no subset, as in Tiny-GenImage.
UNDEALT = "real"


def describe_rows(table: pa.Table, features: Features, shard: str, fallback: str) -> Iterator[dict[str, Any]]:
    """Each row's `label`, `generator` and `id`. Images are touched only where they have no name."""
    if "image" not in table.column_names:
        raise UsageError(f"{shard} has no 'image' column. It has: {', '.join(table.column_names)}.")
    images = table["image"]
    if "image_path" in table.column_names:
        paths = table["image_path"].to_pylist()
    elif pa.types.is_struct(images.type):
        paths = pc.struct_field(images, "path").to_pylist()
    else:
        paths = [None] * len(table)

    columns = (paths, *(_values(table, features, name) for name in ("label", "generator", "id")))
    for row, (path, value, named_generator, id) in enumerate(zip(*columns, strict=True)):
        parts = PurePosixPath((path or "").replace("\\", "/")).parts
        # The folders of an absolute path are its author's, and say nothing of the image.
        parts = parts[-2:] if parts and (parts[0] == "/" or ":" in parts[0]) else parts
        label = _label(value, parts, shard)
        if isinstance(named_generator, str):
            generator = UNDEALT if label_from_name(named_generator) == 0 else generator_name(named_generator)
        else:
            generator = generator_in(parts[:-1]) or fallback
        if not isinstance(id, str):
            name = parts[-1] if parts else hashlib.sha256(image_bytes(images[row].as_py())).hexdigest()[:16]
            id = "/".join(parts) if len(parts) > 2 else f"{generator}/{LABEL_NAMES[label]}/{name}"
        yield {"label": label, "generator": generator, "id": id}


def image_bytes(cell: bytes | dict[str, Any] | None) -> bytes:
    return (cell.get("bytes") if isinstance(cell, dict) else cell) or b""


def _values(table: pa.Table, features: Features, column: str) -> list[Any]:
    if column not in table.column_names:
        return [None] * len(table)
    values = table[column].to_pylist()
    if isinstance(features[column], ClassLabel):
        names = dict(enumerate(features[column].names))
        return [names.get(value, value) for value in values]
    return values


def _label(value: Any, parts: tuple[str, ...], shard: str) -> int:
    named = label_from_name(value) if isinstance(value, str) else None
    in_path = label_in(parts[:-1])
    if named is not None and in_path is not None and named != in_path:
        raise UsageError(f"In {shard}, {'/'.join(parts)} is labelled {value!r}, which its path contradicts.")
    label = in_path if named is None else named
    if label is None:
        found = "no label" if value is None else f"the label {value!r}"
        raise UsageError(
            f"Cannot tell the class of a row in {shard}: it has {found} and no class in its path. {NAMING_HELP}"
        )
    return label
