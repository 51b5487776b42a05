"""Reading back the rows of a JSON Lines or CSV file whose writer may have been killed."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from ...disk.atomic import replacing
from ...errors import UsageError
from ..rows import COLUMNS, ROW_FORMATS, Fields, unescaped

# Those of format version 1.
FIRST_COLUMNS = COLUMNS[:-1]
_FIRST_HEADER = (",".join(FIRST_COLUMNS) + "\n").encode()


def rows_in(journal: Path, format: str) -> Iterator[tuple[Fields, int]]:
    """Each whole row, with the offset at which it ends. What follows the last is a row that was cut short."""
    header, is_csv = ROW_FORMATS[format].header.encode(), format == "csv"
    header, columns = (_FIRST_HEADER, FIRST_COLUMNS) if is_csv and lacks_parts(journal) else (header, COLUMNS)
    with journal.open("rb") as file:
        if not header.startswith(file.read(len(header))):
            raise _not_ours(journal, 1)
        text, end = b"", len(header)
        for number, line in enumerate(file, 1 + bool(header)):
            text += line
            # A power cut can leave zeros at a file's end.
            if not (b'"' if is_csv else b'{"path": "').startswith(text.rstrip(b"\0")[: 1 if is_csv else 10]):
                raise _not_ours(journal, number)
            if not line.endswith(b"\n") or (is_csv and text.count(b'"') % 2):  # A quoted name may span lines.
                continue
            try:
                row = _from_csv(text.decode(), columns) if is_csv else json.loads(text)
            except (ValueError, csv.Error):
                raise _not_ours(journal, number) from None
            if "path" not in row or not (row.keys() <= set(COLUMNS) and row.keys() & {"label", "error"}):
                raise _not_ours(journal, number)
            text, end = b"", end + len(text)
            yield row, end


def lacks_parts(journal: Path) -> bool:
    with journal.open("rb") as file:
        return file.read(len(_FIRST_HEADER)) == _FIRST_HEADER


def add_parts_column(journal: Path) -> None:
    with replacing(journal.resolve()) as partial, partial.open("wb") as new, journal.open("rb") as old:
        new.write(ROW_FORMATS["csv"].header.encode())
        old.seek(len(_FIRST_HEADER))
        new.writelines(old.read(end - old.tell()).rstrip(b"\r\n") + b',""\n' for _, end in rows_in(journal, "csv"))


def _from_csv(text: str, columns: tuple[str, ...]) -> Fields:
    (cells,) = csv.reader([text], quoting=csv.QUOTE_NONNUMERIC)
    row = {name: cell for name, cell in zip(columns, cells, strict=True) if cell != ""}
    return row | {"path": unescaped(cells[0])}


def _not_ours(journal: Path, line: int) -> UsageError:
    return UsageError(
        f"Line {line} of {journal} is not as a scan writes it, so the file was changed and cannot be continued. "
        "Choose another --output, or delete it."
    )
