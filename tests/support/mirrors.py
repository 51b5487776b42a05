"""Miniatures of the two GenImage mirrors on the Hub."""

import io

import datasets
import pyarrow as pa
from helpers import picture

from find_hf.data.shards import PINNED
from find_hf.images import encode

FULL, TINY = PINNED
REAL_FILE, FAKE_FILE = encode(picture(tint=(0, 0, 90)), "JPEG"), encode(picture(tint=(90, 0, 0)), "PNG")


def arrow_shard(top, split, kind, classes):
    """As in the full mirror: raw bytes, a bare integer label, and rows sorted by class."""
    rows = [
        {
            "image": (FAKE_FILE if kind == "ai" else REAL_FILE) + split.encode(),
            "label": int(kind == "ai"),
            "image_path": f"{top}/{split}/{kind}/{number:03}_{copy}.png",
            "generator": 4,
        }
        for number in classes
        for copy in range(3)
    ]
    table, sink = pa.Table.from_pylist(rows), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)
    return sink.getvalue()


def full_mirror():
    parts = [(kind, classes) for kind in ("nature", "ai") for classes in (range(10), range(10, 20))]
    return {
        f"data/{split}/{top}/data-{number:05}-of-00004.arrow": arrow_shard(top, split, *part)
        for top in ("stable_diffusion_v_1_4", "ADM")
        for split in ("train", "test")
        for number, part in enumerate(parts)
    }


def tiny_mirror(label_names=("real", "fake")):
    generators = ["Real", "ADM", "BigGAN", "GLIDE", "Midjourney", "SD14", "SD15", "VQDM", "Wukong"]
    features = datasets.Features(
        image=datasets.Image(),
        label=datasets.ClassLabel(names=label_names),
        generator=datasets.ClassLabel(names=generators),
    )
    files = {}
    for split in ("train", "validation"):
        rows = [
            {
                "image": {"bytes": (REAL_FILE if name == "Real" else FAKE_FILE) + split.encode(), "path": f"{n}.png"},
                "label": "real" if name == "Real" else "fake",
                "generator": name,
            }
            for n, name in enumerate(["Real"] * 12 + ["ADM", "SD15", "Wukong"] * 4)
        ]
        for number in range(2):
            datasets.Dataset.from_list(rows[12 * number : 12 * number + 12], features).to_parquet(sink := io.BytesIO())
            files[f"data/{split}-{number:05}-of-00002.parquet"] = sink.getvalue()
    return files
