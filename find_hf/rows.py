"""The rows that `detect` prints."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator
from io import StringIO

from .errors import ImageError
from .labels import verdict

Results = Iterable[tuple[str, float | ImageError]]
# What a spreadsheet would run, also in full-width form or after white space.
FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


def csv_line(cells: Iterable[object]) -> str:
    buffer = StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC, lineterminator="").writerow(cells)
    return buffer.getvalue()


def one_line(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot forge a row or steer a terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def jsonl(results: Results) -> Iterator[str]:
    for path, result in results:
        fields = (
            {"error": str(result)} if isinstance(result, ImageError) else {"score": result, "label": verdict(result)}
        )
        yield json.dumps({"path": path, **fields})


def comma_separated(results: Results) -> Iterator[str]:
    yield "path,score,label,error"
    for path, result in results:
        # With ./ in front it is no formula, and still the file's path.
        cell = os.path.join(os.curdir, path) if FORMULA_START.match(path) else path
        fields = ["", "", str(result)] if isinstance(result, ImageError) else [result, verdict(result), ""]
        yield csv_line([cell, *fields])


def table(results: Results) -> Iterator[str]:
    yield f"{'score':>6}  {'label':<9}  path"
    for path, result in results:
        if isinstance(result, ImageError):
            yield f"{'':>6}  {'error':<9}  {one_line(f'{path}: {result}')}"
        else:
            yield f"{result:6.4f}  {verdict(result):<9}  {one_line(path)}"


FORMATS = {"table": table, "jsonl": jsonl, "csv": comma_separated}
