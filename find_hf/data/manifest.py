"""A CSV file that lists images and their labels."""

import os
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from unicodedata import normalize

from ..errors import UsageError, one_line
from ..labels import REAL, label_from_name
from .files import FileStore
from .imageset import Row
from .listing import Place, Splits, extra_photographs, extra_place, sort_into_sets
from .names import APART, UNSPLIT, generator_name, names_no_generator, printable, split_named
from .schema import LABEL_HELP, Schema
from .spreadsheet import read_spreadsheet

MANIFEST_SUFFIXES = (".csv", ".tsv")
_OPTIONAL = ("generator", "split", "group", "kind")
_PLAIN_STEMS = ("labels", "manifest", "metadata", "index", "data")


def read_manifest(path: Path, schema: Schema, extra_real: Sequence[Path] = ()) -> tuple[str, Splits]:
    """The data set's name, and its images. An image's id is its path from the file's folder."""
    name = printable(path.parent.name if path.stem.lower() in _PLAIN_STEMS and path.parent.name else path.stem)
    file_column = schema.columns.get("path", schema.columns.get("image", "path"))
    columns = [schema.column(role) for role in ("label", *_OPTIONAL)]
    required = [file_column, columns[0], *(schema.columns[role] for role in _OPTIONAL if role in schema.columns)]
    hint = "Name other columns with --column, as in --column path=file_name --column label=class."
    rows: dict[Place, array[int]] = defaultdict(lambda: array("q"))
    spellings: dict[str, str] = {}

    @cache
    def place_of(value: str, generator: str, split: str, group: str, kind: str) -> Place:
        if (label := schema.label(value)) is None:
            raise UsageError(f"the label {value!r} is not a class. {LABEL_HELP}" if value else "there is no label.")
        if split and not split_named(split):
            raise UsageError(f"the split {split!r} is not train, val or test.")
        if label == REAL and (names_no_generator(generator) or label_from_name(generator) == REAL):
            generator = ""
        generator = spellings.setdefault(generator.casefold(), generator_name(generator))
        return Place(label, generator, split_named(split), group, kind)

    def entries() -> Iterator[Row]:
        positions: dict[str, int] = {}
        labels = bytearray()
        for line, row in read_spreadsheet(path, required, [c for c in columns if c not in required], hint):
            try:
                file, id = _locate(row[file_column], str(path.parent))
                place = place_of(*(normalize("NFC", row[column]) for column in columns))
                if positions.setdefault(id, len(labels)) == len(labels):
                    labels.append(place.label)
                    yield {"path": os.fsencode(file), "id": id}
                elif labels[positions[id]] != place.label:
                    raise UsageError(f"{id} is listed both as real and as generated.")
            except UsageError as error:
                raise UsageError(f"In line {line} of {path}, {one_line(str(error))}") from None
            rows[place].append(positions[id])
        if not rows:
            raise UsageError(f"{path} lists no images.")
        extra = extra_place(rows)
        if extra.split == "train":
            for place in [place for place in rows if place.split == UNSPLIT]:
                rows[place._replace(split=APART)] = rows.pop(place)
        for position, (file, id) in enumerate(extra_photographs(extra_real), len(labels)):
            rows[extra].append(position)
            yield {"path": os.fsencode(file), "id": id}

    store = FileStore(entries())
    return name, sort_into_sets(store, rows, generator_name(name))


def _locate(cell: str, folder: str) -> tuple[str, str]:
    """The file and its id. It is sought as written, then with Windows' separators and each system's accents."""
    forward = cell.replace("\\", "/")
    for spelling in (cell, normalize("NFC", forward), normalize("NFD", forward)):
        if os.path.isfile(file := os.path.join(folder, spelling)):
            id = os.path.relpath(file, folder) if os.path.isabs(spelling) else os.path.normpath(spelling)
            return file, printable(id).replace(os.sep, "/")
    raise UsageError(f"there is no file {cell!r}. Paths start from the folder of the CSV file.")
