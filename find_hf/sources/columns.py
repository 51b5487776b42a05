"""The images in the rows of a table. Each is known by the number of its row, counted from 0."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa

from ..errors import ImageError
from ..images.formats import HEAD, is_wanted
from ..images.inputs import check_length
from .items import File, Member, PassedOver
from .tables import Cell, Part, holds_files, is_file

_IMAGE_NAME = re.compile(r"image|img|photo|picture|jpe?g|png|webp", re.IGNORECASE)
_LONGEST_HASH = 64


class NoImageColumn(ImageError):
    def __init__(self, schema: pa.Schema) -> None:
        super().__init__(f"no column holds image files; its columns are {', '.join(schema.names[:20])}")


class ImageColumns:
    """Attributes:
    all: The columns that hold files of any kind.
    certain: Those that are marked as images, or else named so. In the others, a file's content decides.
    main: The certain ones, or all if none is.
    """

    def __init__(self, schema: pa.Schema) -> None:
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        self.all = [field.name for field in schema if holds_files(field.type)]
        plain = [field.name for field in schema if is_file(getattr(field.type, "value_type", field.type))]
        declared = [name for name in plain if '"Image"' in json.dumps(features.get(name))]
        self.certain = declared or list(filter(_IMAGE_NAME.search, plain))
        self.main = self.certain or self.all

    def member(self, row: int, column: str) -> str:
        return str(row) if self.main == [column] else f"{row}/{column}"

    def content(self, cell: Cell, column: str, table: File) -> str | bytes | PassedOver | None:
        data, path = cell.data, cell.path or ""
        if isinstance(data, ImageError):
            raise data
        is_image = column in self.certain or is_wanted(path, videos=table.videos)
        if not data and path and is_image:
            return table.beside(path)
        if data is None and self.certain == [column]:
            raise ImageError("there is no image in this row")
        if data is not None and (is_image or is_wanted(path, bytes(data[:HEAD]), table.videos)):
            check_length(len(data))
            return bytes(data)
        return PassedOver.file(path) if column in self.main or len(data or b"") > _LONGEST_HASH else None


class _Column:
    """Rows that are asked for in order. Nothing is read until one is, so a resumed scan skips finished row groups."""

    def __init__(self, rows: Iterator[list[Cell]]) -> None:
        self._rows = enumerate(rows)

    def __getitem__(self, row: int) -> list[Cell]:
        for number, cells in self._rows:
            if number == row:
                return cells
        raise ImageError("this part of the table is damaged")


def table_members(parts: Iterable[Part], table: File) -> Iterator[Member]:
    def read(rows: _Column, row: int, column: str) -> str | bytes | PassedOver | None:
        return images.content(rows[row][0], column, table)

    first = 0
    for part in parts:
        if not (images := ImageColumns(part.schema)).all:
            raise NoImageColumn(part.schema)
        columns = [(name, _Column(part.cells(name)), is_file(part.schema.field(name).type)) for name in images.all]
        for row in range(part.count):
            for column, rows, is_single in columns:
                name = images.member(first + row, column)
                if is_single:
                    yield Member(name, partial(read, rows, row, column))
                else:
                    yield from (Member(name + c.place, partial(images.content, c, column, table)) for c in rows[row])
        first += part.count
