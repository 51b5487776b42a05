"""Reading a CSV file, also as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from charset_normalizer import from_path

from ..errors import UsageError, one_line

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 30


def read_spreadsheet(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), hint: str = ""
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its values in these columns: "" where a cell or an optional column is missing.

    The header is the first line that has the required columns, in any case. Empty rows are passed over.
    """
    readings = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    # File names are no language, so the reading that looks best may be wrong. What is valid UTF-8 is UTF-8.
    text = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    if text is None:
        raise UsageError(f"{path} is not text. Save it as CSV in UTF-8.")
    file = io.StringIO(str(text), newline="")
    try:
        above, delimiter, header = _find_header(path, list(islice(file, _LINES_ABOVE_HEADER)), required, hint)
        names = [*required, *optional]
        if twice := [name for name in names if header.count(_key(name)) > 1]:
            raise UsageError(f"{path} has two columns called {twice[0]}.")
        places = {name: header.index(_key(name)) for name in names if _key(name) in header}
        file.seek(0)
        reader = csv.reader(islice(file, above + 1, None), delimiter=delimiter, skipinitialspace=True, strict=True)
        for cells in reader:
            line, cells = above + 1 + reader.line_num, [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise UsageError(f"Line {line} of {path} has more cells than the header. Quote any with {delimiter!r}.")
            row = dict.fromkeys(names, "") | {name: cells[at] for name, at in places.items() if at < len(cells)}
            if any(row.values()) and not all(_key(row[name]) == _key(name) for name in required):
                yield line, row
    except csv.Error as error:
        raise UsageError(f"{path} cannot be read as CSV: {error}. Look for a stray quotation mark.") from error


def _find_header(path: Path, lines: list[str], required: Sequence[str], hint: str) -> tuple[int, str, list[str]]:
    wanted = {_key(name) for name in required}
    candidates = []
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            candidates.append((number, delimiter, [_key(cell) for cell in cells]))
    best = max(candidates, key=lambda found: (len(wanted & set(found[2])), -found[0], len(found[2])), default=None)
    if best is None:
        raise UsageError(f"{path} is empty.")
    if missing := [name for name in required if _key(name) not in best[2]]:
        has = one_line(lines[best[0]].strip()[:200])
        raise UsageError(f"{path} has no column called {' or '.join(missing)}. Its header is: {has}. {hint}".strip())
    return best


def _key(name: str) -> str:
    return re.sub(r"[\s_\ufeff-]+", " ", name).strip().lower()
