"""Score files, in two forms that hold the same things.

A run writes each result as JSON lines: a header, then a line for each image. The packed form is one Parquet file
with the rows of many results, each of which has its header in its first row.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from find_hf.disk import replacing
from find_hf.errors import UsageError

from . import version_1
from .header import FORMAT_VERSION, Header
from .image_scores import Result

_TEXTS = ("id", "content", "generator", "kind", "group", "error")
_SCHEMA = pa.schema(
    {"label": pa.int8(), "score": pa.float64(), "shared": pa.bool_(), **dict.fromkeys(_TEXTS, pa.string())}
)


def write_result(path: Path, header: Header, lines: Iterable[str]) -> Result:
    with replacing(path) as staged, staged.open("w", encoding="utf-8", newline="\n") as file:
        file.write(header.model_dump_json() + "\n")
        file.writelines(lines)
    return Result(path, header, partial(_read_lines, path, header))


def write_packed(path: Path, results: Sequence[Result]) -> None:
    schema = _SCHEMA.append(pa.field("header", pa.string()))
    tables = []
    # Rows on the same images lie together, where they compress best.
    for result in sorted(results, key=lambda result: (result.header.data_revision, result.header.key)):
        headers = [result.header.model_dump_json(), *[None] * (result.header.images - 1)]
        tables.append(result.table().append_column("header", pa.array(headers, pa.string())))
    with replacing(path) as staged:
        table = pa.concat_tables([schema.empty_table(), *tables])
        pq.write_table(table, staged, compression="zstd", compression_level=9, write_page_checksum=True)


def read_file(path: Path) -> list[Result]:
    """The results in a file of either form. Their scores are read when they are asked for."""
    if path.suffix != ".parquet":
        try:
            with path.open("rb") as file:
                header = _header(path, file.readline())
        except FileNotFoundError:  # Another job has just replaced it.
            return []
        return [Result(path, header, partial(_read_lines, path, header))]
    column = _read_packed(path, ["header"])["header"]
    whole = cache(partial(_read_packed, path, _SCHEMA.names))

    def rows(start: int, header: Header) -> pa.Table:
        return _checked(path, header, whole().slice(start, header.images).cast(_SCHEMA))

    headers = (_header(path, text) for text in column.drop_null().to_pylist())
    starts = np.flatnonzero(column.is_valid().to_numpy()).tolist()
    return [Result(path, header, partial(rows, at, header)) for at, header in zip(starts, headers, strict=True)]


def _header(path: Path, text: str | bytes) -> Header:
    try:
        fields = json.loads(text)
        if fields["format_version"] <= FORMAT_VERSION:
            return Header.model_validate(version_1.migrated_header(fields))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is not a score file. Move it away and rerun.") from error
    raise UsageError(f"{path} has format version {fields['format_version']}. Upgrade find-hf to read it.")


def _read_packed(path: Path, columns: list[str]) -> pa.Table:
    try:
        return pq.read_table(path, columns=columns, read_dictionary=_TEXTS, page_checksum_verification=True)
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{path} is not a file of packed scores, or is damaged.") from error


def _read_lines(path: Path, header: Header) -> pa.Table:
    options = pyarrow.json.ParseOptions(explicit_schema=_SCHEMA, unexpected_field_behavior="ignore")
    try:
        lines = path.read_bytes().partition(b"\n")[2]
        table = pyarrow.json.read_json(pa.BufferReader(lines), parse_options=options) if lines else None
    except FileNotFoundError as error:
        raise UsageError(f"{path} was deleted while it was being read. Repeat the command.") from error
    except pa.ArrowInvalid as error:
        raise UsageError(f"A line of {path} is not a score. Delete the file and rerun.") from error
    return _checked(path, header, _SCHEMA.empty_table() if table is None else table)


def _checked(path: Path, header: Header, table: pa.Table) -> pa.Table:
    if len(table) != header.images:
        raise UsageError(f"{path} has {len(table)} of its {header.images} scores. Delete it and rerun.")
    scores = table["score"].fill_null(0).to_numpy()
    if table["id"].null_count or not (np.isin(table["label"].to_numpy(), (0, 1)) & (scores >= 0) & (scores <= 1)).all():
        raise UsageError(f"A line of {path} is not a score. Delete the file and rerun.")
    return table
