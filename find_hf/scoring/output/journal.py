"""Reading back the rows of a JSON Lines or CSV file whose writer may have been killed."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from ...errors import UsageError
from ..rows import COLUMNS, ROW_FORMATS, Fields, unescaped


def rows_in(journal: Path, format: str) -> Iterator[tuple[Fields, int]]:
    """Each whole row, with the offset at which it ends. What follows the last is a row that was cut short."""
    header, is_csv = ROW_FORMATS[format].header.encode(), format == "csv"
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
                row = _from_csv(text.decode()) if is_csv else json.loads(text)
            except (ValueError, csv.Error):
                raise _not_ours(journal, number) from None
            if "path" not in row or not (row.keys() <= set(COLUMNS) and row.keys() & {"label", "error"}):
                raise _not_ours(journal, number)
            text, end = b"", end + len(text)
            yield row, end


def _from_csv(text: str) -> Fields:
    (cells,) = csv.reader([text], quoting=csv.QUOTE_NONNUMERIC)
    row = {name: cell for name, cell in zip(COLUMNS, cells, strict=True) if cell != ""}
    return row | {"path": unescaped(cells[0])}


def _not_ours(journal: Path, line: int) -> UsageError:
    return UsageError(
        f"Line {line} of {journal} is not as a scan writes it, so the file was changed and cannot be continued. "
        "Choose another --output, or delete it."
    )
