"""Containers of images, drawn for the tests of scanning."""

import io
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
from helpers import picture

from find_hf.images import encode

IMAGES = {f"set/{seed:02}.png": encode(picture(seed), "PNG") for seed in range(6)}


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(files, compression=""):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, data in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return buffer.getvalue()


def table_of(files):
    return pa.table({"image": [{"bytes": data, "path": name} for name, data in files.items()], "name": list(files)})


def parquet(table, **options):
    pq.write_table(table, buffer := io.BytesIO(), **{"row_group_size": 4, **options})
    return buffer.getvalue()


def arrow(table, writer=pa.ipc.new_stream):
    with writer(buffer := io.BytesIO(), table.schema) as file:
        file.write_table(table, max_chunksize=4)
    return buffer.getvalue()


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
