"""The paper's whole run, by counts, from shards on loopback to the published leaderboard.

With GENIMAGE_MOCK_FULL=1 the mock has GenImage's shape: 8 generators, 2.7 million rows and 12,000 images a cell.
Its images have 4 × 4 pixels, and the models are tiny and train on a sample.
"""

import hashlib
import io
import os
import time
from collections import Counter

import numpy as np
import pyarrow as pa
from find_baselines.dire import DireForImageClassification
from find_benchmark.analysis import cells
from find_benchmark.run import runner
from huggingface_hub import constants
from loopback_hub import TOKEN, Handler

from find_hf.data.names import GENIMAGE
from find_hf.data.shards import PINNED
from find_hf.disk.cache import FileCache

REPO = "nebula/GenImage-arrow"
FULL = bool(os.environ.get("GENIMAGE_MOCK_FULL"))
GENERATORS = list(GENIMAGE)[: 8 if FULL else 3]
# Rows and shards of each generator.
SPLITS = {"train": (324_000, 189), "test": (12_000, 8)} if FULL else {"train": (2000, 4), "test": (200, 2)}
SAMPLE = 32


def mirror():
    """As in GenImage, many files have the same size, and only the training shards state hashes."""
    files, rng = {}, np.random.default_rng(0)
    for top in GENERATORS:
        for split, (rows, shards) in SPLITS.items():
            for number, members in enumerate(np.array_split(np.arange(rows), shards)):
                labels = (members * 2 // rows).tolist()
                images = [b"P6 4 4 255\n" + rng.bytes(48 + row % 50) for row in members.tolist()]
                paths = [
                    f"{top}/{split}/{('nature', 'ai')[k]}/{row}.ppm" for k, row in zip(labels, members, strict=True)
                ]
                table, sink = pa.table({"image": images, "label": labels, "image_path": paths}), io.BytesIO()
                if split == "train":
                    table = table.append_column("md5", [[hashlib.md5(image).hexdigest() for image in images]])
                with pa.ipc.new_stream(sink, table.schema) as writer:
                    writer.write_table(table, max_chunksize=1000)
                files[f"data/{split}/{top}/data-{number:05}-of-{shards:05}.arrow"] = sink.getvalue()
    return files


def test_independent_jobs_do_each_piece_of_work_once(cli, hub, pixel_model, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.add("dataset", REPO, mirror(), PINNED[REPO])
    count, side, images, output = Counter(), len(GENERATORS), SPLITS["test"][0], tmp_path / "out"

    def counted(owner, name, note):
        work = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: note(*arguments) or work(*arguments))

    def succeed(*arguments):
        start, done = time.perf_counter(), cli("find-bench", *arguments)
        assert done.code == 0, done.err
        return done.out, time.perf_counter() - start

    def job(*options):
        call = ["--data", REPO, "--output", output, "--device=cpu", "--precision=fp32", "--track=raw", *options]
        call += ["--method=dire", "--recipe=quick", "--epochs=1", "--backbone=test_resnet", "--no-pretrained"]
        call += [f"--reconstruction-model={pixel_model}", "--set=model.image_size=16", "--batch-size=64"]
        return succeed("run", *call, f"--max-samples={SAMPLE}")[0]

    def start_another_job(*_):
        """While this job holds its training."""
        count["trainings"] += 1
        if count["trainings"] < side:
            job()

    def reconstruct(_, __, images):
        count["reconstructions"] += len(images)
        return (images.abs() * 255).byte()

    monkeypatch.setattr(DireForImageClassification, "compute_maps", reconstruct)
    counted(runner, "train", start_another_job)
    counted(runner, "score_cell", lambda runnable, *_: count.update([f"{runnable.info.kind} cells"]))
    assert f"{side} trainings and {side * side} cells" in job("--dry-run") and not count
    job()
    assert count.pop("reconstructions") == side * (images + SAMPLE)
    assert count == {"trainings": side, "method cells": side * side, "control cells": side}
    requests = len(hub.sent)
    assert job("--dry-run") == "Nothing is left to do.\n" and len(hub.sent) == requests

    monkeypatch.setattr(cells, "_cache", lambda: FileCache(tmp_path / "empty cache", 2**30))
    counted(cells, "replicates", lambda *_: count.update(["bootstraps"]))
    first, first_seconds = succeed("table", output)
    assert side * side <= (drawn := count["bootstraps"]) <= side * (side + 1)
    again, again_seconds = succeed("table", output)
    assert again == first and count["bootstraps"] == drawn

    counted(Handler, "commit", lambda *_: count.update(["commits"]))
    succeed("push", output, "user/board")
    published = hub.repos["dataset", "user/board"].files
    assert count["commits"] == 1 and len(published) < 100 and count["bootstraps"] == drawn
    print(f"{dict(count)}, {requests:,} requests. Tables took {first_seconds:.1f} s, then {again_seconds:.1f} s.")
    print(f"Published {len(published)} files of {sum(map(len, published.values())):,} bytes.")
