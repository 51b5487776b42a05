"""Parquet's pages of many images are read as streams, to the values that Arrow reads."""

import io
import random

import pyarrow as pa
import pytest
from helpers import python
from hypothesis import given, settings, strategies as st
from scans import IMAGES, parquet

from find_hf.errors import ImageError
from find_hf.sources import tables

VALUES = st.one_of(
    st.none(),
    st.binary(max_size=9),
    st.builds(lambda seed, size: random.Random(seed).randbytes(size), st.integers(0, 3), st.integers(0, 200_000)),
    st.builds(bytes.__mul__, st.binary(max_size=300), st.integers(0, 700)),
)
WRITERS = st.fixed_dictionaries(
    {
        "compression": st.sampled_from(["snappy", "zstd", "gzip", "brotli", "none"]),
        "use_dictionary": st.booleans(),
        "data_page_version": st.sampled_from(["1.0", "2.0"]),
        "write_batch_size": st.sampled_from([1, 3, 1024]),
        "data_page_size": st.sampled_from([9, 2**20]),
        "dictionary_pagesize_limit": st.sampled_from([9, 2**20]),
        "write_page_checksum": st.booleans(),
        "row_group_size": st.sampled_from([7, 999]),
    }
)


def read(data):
    return [cell for group in tables.row_groups(io.BytesIO(data)) for (cell,) in group.cells("image")]


@pytest.fixture(autouse=True, scope="module")
def every_column_is_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "LARGEST_COLUMN", 0)
        yield


@settings(max_examples=100)
@given(st.lists(VALUES, min_size=1, max_size=12), st.integers(1, 3), st.booleans(), st.booleans(), WRITERS)
def test_streamed_values_are_those_that_were_written(values, repeats, named, required, writer):
    values = [value or b"" if required else value for value in values] * repeats
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()}) if named else pa.binary()
    cells = [{"bytes": value, "path": f"{row}.png"} for row, value in enumerate(values)] if named else values
    table = pa.table([cells], pa.schema([pa.field("image", kind, nullable=not required)]))
    found = read(parquet(table, **writer))
    assert [cell.data for cell in found] == values and not any(isinstance(cell.data, pa.Buffer) for cell in found)
    assert [cell.path for cell in found] == [f"{row}.png" if named else None for row in range(len(values))]


def test_a_column_that_cannot_be_streamed_is_read_up_to_a_limit(monkeypatch):
    data = parquet(pa.table({"image": [[image] for image in IMAGES.values()]}))
    assert [bytes(cell.data) for cell in read(data)] == list(IMAGES.values())
    monkeypatch.setattr(tables, "LARGEST_PAGE", 99)
    with pytest.raises(ImageError, match="smaller row groups"):
        read(data)


WRITE = """
import os, sys, pyarrow as pa, pyarrow.parquet as pq
pq.write_table(pa.table({"image": [os.urandom(10**6) for _ in range(300)]}), sys.argv[1] + "/default.parquet")
pq.write_table(pa.table({"image": [bytes(300 * 10**6), b"small"]}), sys.argv[1] + "/huge.parquet", compression="zstd")
"""
SCAN = """
import re, sys, pyarrow.parquet
from find_hf.sources.scan import Scan
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
before = peak()
contents = (item.content for item in Scan(sys.argv[1:]).items())
found = [len(content) if isinstance(content, bytes) else str(content) for content in contents]
assert found[:300] == [10**6] * 300 and "limit of 256 MiB" in found[300] and found[301:] == [5], found[299:]
print(peak() - before)
"""


@pytest.mark.skipif("sys.platform != 'linux'", reason="It reads the peak of memory from /proc.")
def test_memory_does_not_grow_with_a_page_or_a_cell(tmp_path):
    python("-c", WRITE, tmp_path)
    assert int(python("-c", SCAN, tmp_path).stdout) < 150
