"""Parquet and Arrow files, in parts of which a column is read only when it is asked for."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import ImageError
from .pages import can_stream, largest_page, stream_values

# A larger column of a row group is streamed. One that cannot be may have pages up to the second size.
LARGEST_COLUMN, LARGEST_PAGE = 2**27, 2**29


class Cell(NamedTuple):
    """A file that a row holds or names. `place` tells it from others in the same value, as in `/0` or `/left`."""

    data: Any  # Bytes, a buffer, an `ImageError` or None.
    path: str | None = None
    place: str = ""


class Batch:
    """A record batch of an Arrow file."""

    def __init__(self, rows: pa.RecordBatch) -> None:
        rows.validate(full=True)  # Its offsets are used as they stand in the file.
        self.schema, self.count, self.select = rows.schema, len(rows), rows.select

    def cells(self, column: str) -> Iterator[list[Cell]]:
        return (list(_cells(value)) for value in self.select([column])[0])


class RowGroup:
    def __init__(self, file: IO[bytes], table: pq.ParquetFile, number: int) -> None:
        self._file, self._table, self.number = file, table, number
        self._about = table.metadata.row_group(number)
        self.schema, self.count = table.schema_arrow, self._about.num_rows

    def select(self, columns: Sequence[str]) -> pa.Table:
        return self._table.read_row_group(self.number, columns, use_threads=False)

    def stored_size(self, column: str) -> int:
        return sum(chunk.total_compressed_size for chunk, leaf in self._leaves(column) if _is_content(leaf, column))

    def cells(self, column: str) -> Iterator[list[Cell]]:
        for chunk, leaf in self._leaves(column):
            if chunk.total_uncompressed_size <= LARGEST_COLUMN:
                continue
            if _is_content(leaf, column) and is_file(self.schema.field(column).type) and can_stream(chunk, leaf):
                named = has_path(self.schema.field(column).type)
                paths = self.select([f"{column}.path"]).flatten()[0].to_pylist() if named else repeat(None)
                yield from ([Cell(*pair)] for pair in zip(stream_values(self._file, chunk, leaf), paths, strict=False))
                return
            if largest_page(self._file, chunk) > LARGEST_PAGE:
                raise ImageError("a page of this column is above the limit of 512 MiB; write smaller row groups")
        for batch in self._table.iter_batches(1, [self.number], [column], use_threads=False):
            yield list(_cells(batch[0][0]))

    def _leaves(self, column: str) -> Iterator[tuple[Any, Any]]:
        for number, leaf in enumerate(self._table.schema):
            if f"{leaf.path}.".startswith(f"{column}."):
                yield self._about.column(number), leaf


Part = Batch | RowGroup


def row_groups(file: IO[bytes], footer: pq.FileMetaData | None = None) -> list[RowGroup]:
    table = pq.ParquetFile(file, metadata=footer, buffer_size=2**23, pre_buffer=False)
    return [RowGroup(file, table, number) for number in range(table.num_row_groups)]


def batches(file: IO[bytes], head: bytes) -> Iterator[Batch]:
    """Of Arrow's file format, or of one or more streams end to end, such as `datasets` writes."""
    if head.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(file)
        yield from (Batch(reader.get_batch(number)) for number in range(reader.num_record_batches))
        return
    while True:
        start = file.tell()
        try:
            reader = pa.ipc.open_stream(file)
        except pa.ArrowInvalid:
            if file.tell() == start > 0:
                return
            raise
        end = file.tell()
        for rows in reader:
            end = file.tell()
            yield Batch(rows)
        if file.tell() < end + 8:
            raise ImageError(f"the file is cut off or damaged at byte {end:,}: it has no end marker")


def is_file(kind: pa.DataType) -> bool:
    """Bytes, or the `{"bytes": ..., "path": ...}` of `datasets`."""
    if pa.types.is_dictionary(kind):
        return is_file(kind.value_type)
    return "binary" in str(kind) if not kind.num_fields else pa.types.is_struct(kind) and "bytes" in kind.names


def holds_files(kind: pa.DataType) -> bool:
    return is_file(kind) or any(holds_files(kind.field(number).type) for number in range(kind.num_fields))


def has_path(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and "path" in kind.names)


def _is_content(leaf: Any, column: str) -> bool:
    return leaf.path in (column, f"{column}.bytes")


def _cells(value: Any, place: str = "") -> Iterator[Cell]:
    kind = value.type
    if not value.is_valid:
        yield from [Cell(None, None, place)] * is_file(kind)
    elif pa.types.is_dictionary(kind):
        yield from _cells(value.value, place)
    elif is_file(kind):
        data = value["bytes"] if kind.num_fields else value
        yield Cell(
            data.as_buffer() if data.is_valid else None, value["path"].as_py() if has_path(kind) else None, place
        )
    elif holds_files(kind):
        for name, inner in value.items() if pa.types.is_struct(kind) else enumerate(value.values):
            yield from _cells(inner, f"{place}/{name}")
