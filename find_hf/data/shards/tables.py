"""The rows of a Parquet or Arrow file. Of one on the Hub, the images are left where they are."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Features

from ...errors import ImageError, UsageError
from ...sources.columns import ImageColumns
from ...sources.hub import HubFile
from ...sources.items import file_state
from ...sources.skeleton import read_skeleton
from ...sources.streams import read_range
from ...sources.tables import Cell, Part, has_path, is_file, row_groups
from ..files import END_BYTES
from ..schema import Schema
from .describing import Rows, end_digest, fit_schema
from .shard import Shard

logger = logging.getLogger(__name__)


class Columns:
    """A table's columns by role. Without one called `image`, the one that `detect` would read is taken."""

    def __init__(self, present: pa.Schema, schema: Schema, shard: str) -> None:
        self.images, self.features = ImageColumns(present), Features.from_arrow_schema(present)
        only = self.images.main[0] if len(self.images.main) == 1 else "image"
        self.schema = fit_schema(schema, present.names, shard, "image" if "image" in present.names else only)
        self.image = self.schema.columns["image"]
        if not is_file(kind := present.field(self.image).type) and kind != pa.null():
            raise UsageError(f"The column {self.image!r} of {shard} holds {kind}, not images.")
        self.small = sorted({name for role, name in self.schema.columns.items() if role != "image"})
        self.has_path = has_path(kind)

    def values(self, rows: pa.RecordBatch | pa.Table, first: int, count: int) -> dict[str, list[Any]]:
        """`rows` has the small columns, and perhaps the images' paths."""
        schema = self.schema
        values = {role: rows[name].to_pylist() for role, name in schema.columns.items() if role != "image"}
        for role in values:
            if isinstance(feature := self.features[schema.columns[role]], ClassLabel):
                names = dict(enumerate(feature.names))
                # A number that the user gave a class stays a number, unless its name is a class's too.
                keep = {
                    n for n in names if role == "label" and schema.label(names[n]) is None and str(n) in schema.labels
                }
                values[role] = [value if value in keep else names.get(value, value) for value in values[role]]
        if "path" not in values and self.has_path and self.image in rows.schema.names:
            values["path"] = pc.struct_field(rows[self.image], "path").to_pylist()
        return values | {"member": [self.images.member(row, self.image) for row in range(first, first + count)]}


def arrow_outline(file: HubFile, schema: Schema) -> Iterator[Rows]:
    def choose(present: pa.Schema) -> list[str]:
        found.append(own := Columns(present, schema, file.name))
        return list(dict.fromkeys([own.image, *own.small, *own.features.keys() & {"md5"}]))

    found: list[Columns] = []
    first = 0
    for batch, starts, sizes in read_skeleton(file, choose):
        values = found[0].values(batch, first, len(batch)) | {"start": starts.tolist(), "size": sizes.tolist()}
        if "md5" in batch.schema.names:
            values["digest"] = [md5.encode() if len(md5) == 32 else b"" for md5 in map(str, batch["md5"].to_pylist())]
        first += len(batch)
        yield values, found[0].schema


def parquet_outline(file: HubFile, schema: Schema) -> Iterator[Rows]:
    first = 0
    for group in row_groups(file.open()):
        own, count = Columns(group.schema, schema, file.name), group.count
        values = own.values(group.select(own.small + [f"{own.image}.path"] * own.has_path), first, count)
        first += count
        yield values | {"block": [group.number] * count, "size": [group.stored_size(own.image)] * count}, own.schema


def table_rows(shard: Shard, parts: Iterable[Part], schema: Schema, mapped: pa.Buffer | None = None) -> Iterator[Rows]:
    """An image that lies in the `mapped` file is found there again, and only its end is read now."""
    first = 0
    for part in parts:
        own = Columns(part.schema, schema, shard.name)
        if not first and "image" not in schema.columns and (others := [c for c in own.images.all if c != own.image]):
            logger.info("Of %s, the column %s is read and not %s.", shard.name, own.image, ", ".join(others))
        values = own.values(part.select(own.small), first, part.count)
        cells = (next(iter(row), Cell(None)) for row in part.cells(own.image))
        found = [
            _located(shard, *pair, mapped)
            for pair in zip(cells, values.get("path") or [None] * part.count, strict=True)
        ]
        first += part.count
        if found:
            yield {name: [row[name] for row in found] for name in found[0]} | values, own.schema


def _located(shard: Shard, cell: Cell, path: str | None, mapped: pa.Buffer | None) -> dict[str, Any]:
    data = b"" if cell.data is None or isinstance(cell.data, ImageError) else cell.data
    start = data.address - mapped.address if mapped and isinstance(data, pa.Buffer) else -1
    file, size, end = "", len(data), bytes(memoryview(data)[-END_BYTES:])
    if not size and cell.path and not shard.file.hub:
        try:
            file = shard.file.beside(cell.path)
        except ImageError as error:
            raise UsageError(f"In {shard.name}, {error}. Give a folder that holds both.") from None
        if size := file_state(file)[0]:
            end = read_range(file, max(size - END_BYTES, 0), END_BYTES)
    return {
        "path": cell.path,
        "name": path or cell.path or hashlib.sha256(data).hexdigest()[:16],
        "start": start if mapped and 0 <= start < mapped.size else -1,
        "size": size,
        "digest": b"" if shard.file.hub else end_digest(end, size),
        "file": file,
    }
