"""Temporary tables that are mapped from disk, so that millions of rows take no memory."""

import tempfile
import uuid
import weakref
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset, Features
from datasets.arrow_writer import ArrowWriter


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="find-hf-")


def spool(rows: Iterable[dict[str, Any]], features: Features, batch_size: int = 1000) -> Dataset:
    """Write rows to a temporary memory-mapped table. `Dataset.from_generator` would reuse a stale cached one."""
    path = Path(_scratch().name) / f"{uuid.uuid4().hex}.arrow"
    with ArrowWriter(features=features, path=str(path), writer_batch_size=batch_size) as writer:
        for row in rows:
            writer.write(row)
        writer.finalize()
    dataset = Dataset.from_file(str(path))
    weakref.finalize(dataset, _remove, path)
    return dataset


def mapped(stream: bytes) -> pa.Table:
    """An Arrow stream as a temporary memory-mapped table."""
    path = Path(_scratch().name) / f"{uuid.uuid4().hex}.arrow"
    path.write_bytes(stream)
    with pa.memory_map(str(path)) as file:
        table = pa.ipc.open_stream(file).read_all()
    _remove(path)
    return table


def _remove(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a mapped file; it goes with the folder when the process ends.
        path.unlink()
