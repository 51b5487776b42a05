"""Between a journal and a Parquet file, a batch of rows at a time."""

import json
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...disk.atomic import replacing
from ..rows import COLUMNS, Fields, escaped, present, unescaped
from .journal import FIRST_COLUMNS, rows_in
from .record import Record

_KEY = b"find-hf"
_BATCH = 10_000
_PROVENANCE = ("declares", "source", "by", "signed", "signer", "intact", "trusted", "problem")
_TYPES = {
    **dict.fromkeys(("score", "probability", "prior", "time"), pa.float64()),
    **dict.fromkeys(("signed", "intact", "trusted"), pa.bool_()),
    "region": pa.list_(pa.int32()),
    "page": pa.int32(),
}
_TYPES["provenance"] = pa.struct({name: _TYPES.get(name, pa.string()) for name in _PROVENANCE})
_TYPES["parts"] = pa.list_(
    pa.struct({name: _TYPES.get(name, pa.string()) for name in ("score", "label", "region", "time", "page")})
)
SCHEMA = pa.schema({name: _TYPES.get(name, pa.string()) for name in COLUMNS})


def record_in(path: Path) -> Record:
    try:
        schema = pq.read_schema(path)
    except pa.ArrowInvalid:
        schema = pa.schema([])
    is_ours = tuple(schema.names) in (COLUMNS, FIRST_COLUMNS)
    return Record.from_json((schema.metadata or {}).get(_KEY, b"") if is_ours else b"", path)


def write_parquet(path: Path, journal: Path, record: Record) -> None:
    rows = (_with_text(row, escaped) for row, _ in rows_in(journal, "jsonl"))
    schema = SCHEMA.with_metadata({_KEY: record.to_json()})
    with replacing(path) as partial, pq.ParquetWriter(partial, schema) as writer:
        while batch := list(islice(rows, _BATCH)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


def write_journal(journal: Path, path: Path) -> None:
    with replacing(journal, path) as partial, partial.open("w", newline="\n") as file, pq.ParquetFile(path) as table:
        for row in (row for batch in table.iter_batches(_BATCH) for row in batch.to_pylist()):
            values = present(row | {"parts": list(map(present, row.get("parts") or ())) or None})
            print(json.dumps(_with_text(values, unescaped)), file=file)


def _with_text(values: Fields, change: Callable[[str], str]) -> Fields:
    """Parquet's text must be Unicode, which a file's name and its metadata need not be."""
    texts = {name: change(value) for name, value in values.items() if isinstance(value, str)}
    nested = {name: _with_text(value, change) for name, value in values.items() if isinstance(value, dict)}
    return values | texts | nested
