"""The images in Parquet and Arrow files. Each is known by the number of its row, counted from 0."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import ImageError
from ..images.formats import HEAD, format_of
from ..images.inputs import check_length
from .entries import Member, PassedOver

_IMAGE_NAME = re.compile(r"image|img|photo|picture|jpe?g|png|webp", re.IGNORECASE)
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


class NoImageColumn(ImageError):
    def __init__(self, schema: pa.Schema) -> None:
        super().__init__(f"no column holds image files; its columns are {', '.join(schema.names[:20])}")


class _Rows:
    """Rows that are asked for in order. Nothing is read until one is, so a resumed scan skips finished row groups."""

    def __init__(self, batches: Callable[[], Iterable[pa.RecordBatch]]) -> None:
        self._start = batches
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._batch: pa.RecordBatch = None
        self._end = 0

    def cell(self, row: int, column: str) -> Any:
        self._batches = self._batches or iter(self._start())
        while row >= self._end:
            self._batch = next(self._batches, None)
            if self._batch is None:
                raise ImageError("this part of the shard is damaged")
            self._end += len(self._batch)
        return self._batch[column][row - self._end].as_py()


class _Images:
    """Which columns of a shard hold images. `folder` is where the files are that rows name instead of holding."""

    def __init__(self, schema: pa.Schema, folder: str | None) -> None:
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        possible = [field.name for field in schema if _holds_files(field.type)]
        declared = [name for name in possible if '"Image"' in json.dumps(features.get(name))]
        certain = declared or list(filter(_IMAGE_NAME.search, possible))
        self.schema, self.folder, self.certain, self.columns = schema, folder, bool(certain), certain or possible
        if not self.columns:
            raise NoImageColumn(schema)

    def members(self, rows: _Rows, first: int, count: int) -> Iterator[Member]:
        for row in range(count):
            for column in self.columns:
                name = f"{first + row}/{column}" if len(self.columns) > 1 else str(first + row)
                cell = partial(rows.cell, row, column)
                if _is_list(self.schema.field(column).type):
                    for position, value in enumerate(cell() or []):
                        yield Member(f"{name}/{position}", partial(self._content, value))
                else:
                    yield Member(name, partial(lambda cell: self._content(cell()), cell))

    def _content(self, value: Any) -> str | bytes | PassedOver:
        data, path = (value["bytes"], value.get("path")) if isinstance(value, dict) else (value, None)
        if data is None and path and self.certain:
            if self.folder is None or not os.path.isfile(file := os.path.join(self.folder, path)):
                raise ImageError("the row names a file that is not at hand; addresses in rows are never fetched")
            return file
        if data is None and self.certain and len(self.columns) == 1:
            raise ImageError("there is no image in this row")
        if data is None or not (self.certain or format_of(data[:HEAD])):
            return PassedOver.file(path or "")
        check_length(len(data))
        return data


def parquet_members(file: IO[bytes], folder: str | None) -> Iterator[Member]:
    shard = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    images, first = _Images(shard.schema_arrow, folder), 0
    for group in range(shard.num_row_groups):
        count = shard.metadata.row_group(group).num_rows
        batches = partial(shard.iter_batches, 16, [group], images.columns, use_threads=False)
        yield from images.members(_Rows(batches), first, count)
        first += count


def arrow_members(file: IO[bytes], folder: str | None, head: bytes) -> Iterator[Member]:
    """Arrow's stream format, which `datasets` writes, or its file format."""
    if head.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(file)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        batches = reader = pa.ipc.open_stream(file)
    images, first = _Images(reader.schema, folder), 0
    for batch in batches:
        batch.validate(full=True)  # Its offsets are used as they stand in the file.
        yield from images.members(_Rows(partial(list, [batch])), first, len(batch))
        first += len(batch)


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _holds_files(kind: pa.DataType) -> bool:
    kind = kind.value_type if _is_list(kind) else kind
    return kind in _BINARY or (pa.types.is_struct(kind) and "bytes" in kind.names)
