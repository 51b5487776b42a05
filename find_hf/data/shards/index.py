"""A shard's index: what each row is, and where its image lies. It is made once and cached."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import ImageError, UsageError
from ...images.inputs import faults_of_the_file
from ...sources.containers import TABLES, open_container
from ...sources.skeleton import NeedsWholeFile
from ...sources.tables import batches
from ..caching import recall, remember, taking_turns
from ..names import printable
from ..schema import Schema
from .archives import archive_rows
from .describing import Described, Rows, describe_rows, is_community_forensics
from .shard import Shard
from .tables import arrow_outline, parquet_outline, table_rows

_NAME = pa.dictionary(pa.int32(), pa.string())
# An image is `size` bytes from `start`; or it is in Parquet's row group `block`, which has `size` bytes of images; or
# it is the `file` that its row names; or else the shard must be unpacked. `member` is its name in an address. `digest`
# is a hash that is known without reading the image again, if any.
_INDEX = pa.schema(
    {"label": pa.int8(), "generator": _NAME, "split": _NAME, "group": _NAME, "kind": _NAME, "id": pa.string()}
    | {"member": pa.string(), "start": pa.int64(), "block": pa.int32(), "size": pa.int64(), "digest": pa.binary()}
    | {"file": _NAME}
)
_UNKNOWN = {"member": "", "start": -1, "block": -1, "size": 0, "digest": b"", "file": ""}


def index_of(shard: Shard, schema: Schema) -> bytes:
    """As an Arrow stream."""
    key = f"index 2 {shard.content} {shard.name} {shard.file.state} {shard.generator} {schema}"
    with taking_turns(key := printable(key)):
        if (stored := recall(key)) is None:
            try:
                table = _build(shard, schema)
            except ImageError as error:
                raise UsageError(f"Cannot read {shard.name}: {error}") from error
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), _INDEX) as writer:
                writer.write_table(table)
            stored = sink.getvalue().to_pybytes()
            if not any(table["file"].to_pylist()):  # Files that rows name may change without the shard.
                remember(key, stored)
    return stored


def _build(shard: Shard, schema: Schema) -> pa.Table:
    if shard.file.hub and shard.kind in TABLES:
        outline = arrow_outline if shard.kind == "arrow" else parquet_outline
        with faults_of_the_file("read its labels"), suppress(NeedsWholeFile):
            return _table(shard, outline(shard.file.hub, schema))
    path = shard.whole()
    with open_container(shard.file) as container:
        if container.kind == "arrow":
            mapped = pa.memory_map(path).read_buffer()
            return _table(shard, table_rows(shard, batches(pa.BufferReader(mapped), container.head), schema, mapped))
        if container.kind == "parquet":
            return _table(shard, table_rows(shard, container.parts(), schema))
        return _table(shard, filter(None, [archive_rows(shard, container, schema)]))


def _table(shard: Shard, chunks: Iterable[Rows]) -> pa.Table:
    columns: dict[str, list[Any]] = {name: [] for name in _INDEX.names}
    for values, schema in chunks:
        first, count = len(columns["id"]), len(values["member"])
        values.setdefault("name", [f"{Path(shard.name).stem}-{row}" for row in range(first, first + count)])
        if shard.kind not in TABLES or is_community_forensics(schema):  # Their images' names repeat.
            stem = shard.name.rpartition(".")[0] or shard.name
            values.setdefault("id", [f"{stem}/{row}/{path}" for row, path in enumerate(values["path"], first)])
        described = zip(*describe_rows(values, schema, shard.name, shard.generator), strict=True)
        for name, cells in zip(Described._fields, described, strict=False):
            columns[name] += cells
        for name, default in _UNKNOWN.items():
            columns[name] += values.get(name, [default] * count)
    return pa.table(columns, _INDEX)
