"""The rows that `detect` gives, as JSON lines, CSV or a table."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable
from io import StringIO
from typing import Any, NamedTuple

from ..errors import ImageError, one_line
from ..labels import GENERATED, LABEL_NAMES
from ..sources.items import STDIN
from .assessment import Assessment, Part

Fields = dict[str, Any]
COLUMNS = (
    "path", "score", "label", "probability", "prior", "reason", "error", "basis", "provenance", "region", "parts"
)  # fmt: skip
# What a spreadsheet would run, also in full-width form or after white space.
FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_ESCAPE = r"\\(x[0-9a-f]{2}|u[0-9a-f]{4})"
# What steers a terminal, reverses text or is not Unicode; and a backslash that would read as the start of an escape.
_UNSAFE = re.compile(
    r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)|" + f"(?={_ESCAPE})."
)


def escaped(text: str) -> str:
    """Text with each unsafe character as `\\x1b` or `\\udcff`, in a way that `unescaped` undoes."""
    return _UNSAFE.sub(lambda match: f"\\x{code:02x}" if (code := ord(match[0])) < 256 else f"\\u{code:04x}", text)


def unescaped(text: str) -> str:
    return re.sub(_ESCAPE, lambda match: chr(int(match[1][1:], 16)), text)


def csv_line(cells: Iterable[object]) -> str:
    buffer = StringIO()
    safe = (escaped(cell) if isinstance(cell, str) else cell for cell in cells)
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC, lineterminator="").writerow(safe)
    return buffer.getvalue()


def fields(result: Assessment | ImageError) -> Fields:
    """A row's fields after its path, without those that have no value."""
    if isinstance(result, ImageError):
        return {"error": str(result)}
    values = {name: getattr(result, name) for name in ("score", "label", "basis", "probability", "prior")}
    values["reason"] = result.reason or result.unread
    values["provenance"] = result.provenance and result.provenance.to_dict()
    values["region"] = result.region and [int(side) for side in result.region]
    values["parts"] = list(map(_part_fields, result.parts)) or None
    return present(values)


def _part_fields(part: Part) -> Fields:
    region = part.region and [int(side) for side in part.region]
    return present({"score": part.score, "label": part.label, "region": region, "time": part.time, "page": part.page})


def present(values: Fields) -> Fields:
    return {name: value for name, value in values.items() if value is not None}


def _json_row(path: str, result: Assessment | ImageError) -> str:
    return json.dumps({"path": path, **fields(result)})


def _csv_row(path: str, result: Assessment | ImageError) -> str:
    # With ./ in front it is no formula, and still the file's path.
    values = {"path": os.path.join(os.curdir, path) if FORMULA_START.match(path) and path != STDIN else path}
    for name, value in fields(result).items():
        values[name] = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
    return csv_line(values.get(name, "") for name in COLUMNS)


def _table_row(path: str, result: Assessment | ImageError) -> str:
    if isinstance(result, ImageError):
        return f"{'':>6}  {'error':<9}  {'':>11}  {one_line(f'{path}: {result}')}"
    chance = "" if result.probability is None else percentage(result.probability)
    notes = [result.reason or result.unread, str(result.provenance or "")]
    if result.basis != "pixels":
        chance = f"by {result.basis}"
    if result.parts:
        count = sum(part.label == LABEL_NAMES[GENERATED] for part in result.parts)
        notes.append(f"{count} of {len(result.parts)} parts flagged")
    elif result.region:
        left, top, right, bottom = result.region
        notes.append(f"scored only the {right - left} x {bottom - top} pixels from left {left}, top {top}")
    text = f"{path}: {'; '.join(filter(None, notes))}" if any(notes) else path
    return f"{result.score:6.4f}  {result.label:<9}  {chance:>11}  {one_line(text)}"


def percentage(probability: float) -> str:
    """Never 0% or 100%: no calibration supports that."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


class RowFormat(NamedTuple):
    header: str
    row: Callable[[str, Assessment | ImageError], str]


ROW_FORMATS = {
    "table": RowFormat(f"{'score':>6}  {'label':<9}  {'probability':>11}  path\n", _table_row),
    "jsonl": RowFormat("", _json_row),
    "csv": RowFormat(",".join(COLUMNS) + "\n", _csv_row),
}
