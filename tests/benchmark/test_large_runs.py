"""The paper's run, by counts: jobs that share a folder, the dry run, and pushes that fit the Hub's limits."""

import numpy as np
import pyarrow as pa
import pytest
from find_benchmark.publish import pushing, staging
from find_benchmark.run import runner
from find_benchmark.run.results import Result, read_results
from find_benchmark.run.tracks import TRACKS
from helpers import QUICK, picture, write_classes
from loopback_hub import TOKEN, Handler
from PIL import Image
from running import Bench, write_pool
from stored import store

from find_hf import Detector
from find_hf.data.names import GENIMAGE
from find_hf.images import encode
from find_hf.scoring.preparing import large_image_lock

METHOD = ["--method=find", *QUICK, "--epochs=2", "--track=raw"]
REPO = ("dataset", "user/board")


@pytest.fixture
def bench(cli, tmp_path):
    return Bench(cli, tmp_path)


def test_jobs_share_a_folder_and_do_nothing_twice(bench, tmp_path, monkeypatch):
    """A second job runs while the first holds a training, and a third while the second holds a cell."""
    for seed, name in enumerate(["adm", "glide", "vqdm"]):
        write_classes(tmp_path / "data" / name / "train", 3, 3, seed=seed)
        write_classes(tmp_path / "data" / name / "val", 2, 2, seed=10 + seed)
    trained, cells, others, train, score_cell = [], [], [], runner.train, runner.score_cell

    def interrupted(log, work, name):
        def call(*arguments):
            log.append(name(*arguments))
            if len(log) == 1:
                others.append(bench.run(tmp_path / "data", *METHOD))
            return work(*arguments)

        return call

    monkeypatch.setattr(runner, "train", interrupted(trained, train, lambda job, *_: job.generators[0]))
    monkeypatch.setattr(runner, "score_cell", interrupted(cells, score_cell, lambda _, __, header, *___: header.key))
    assert bench.run(tmp_path / "data", *METHOD).code == 0
    assert [done.code for done in others] == [0, 0]
    assert trained == ["adm", "glide", "vqdm"] and len(cells) == len(set(cells)) == 3 * 3 + 3
    assert len(set(bench.rows("train_subset", "test_subset"))) == 9


def test_a_dry_run_counts_what_a_run_then_does(bench, tmp_path):
    data = write_pool(tmp_path / "pool")
    options = [*METHOD, "--protocol=pooled"]
    assert bench(data, *options, "--dry-run") == 0 and not bench.out.exists()
    said = bench.done.out
    assert "Train find (recipe quick" in said and "44 images over all epochs" in said and "not measured" in said
    assert said.count("22 images in 3 cells") == 2 and "1 trainings and 6 cells" in said
    assert bench(data, "--test-part=10") == 10
    bench(data, "--dry-run")
    assert "12 images in 3 cells" in bench.done.out and bench(data, *options) == 12
    bench(data, *options, "--dry-run")
    assert bench.done.out == "Nothing is left to do.\n"


def test_a_track_waits_its_turn_for_a_very_large_image(tiny_model, monkeypatch):
    monkeypatch.setattr("find_hf.scoring.preparing._LARGE_PIXELS", 100)
    row, decoded, load = {"image": encode(picture(), "JPEG"), "label": 0, "id": "a"}, [], Image.Image.load
    detector = Detector.load(tiny_model, precision="fp32", runtime="torch")

    def state():
        return large_image_lock.locked(), Image.core.get_block_size()

    before = state()
    monkeypatch.setattr(Image.Image, "load", lambda image: decoded.append(state()) or load(image))
    TRACKS["resaved"].apply(row)
    assert set(decoded) == {(True, 64 * 2**20)} and state() == before
    assert len(list(detector.score_many([lambda: TRACKS["matched"].apply(row, 32)] * 4))) == 4


@pytest.fixture
def no_tables(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setattr(staging, "measure", list)
    monkeypatch.setattr(staging, "render", lambda cells, *_: str(len(cells)))


def published(hub, folder):
    for name, data in hub.repos[REPO].files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return read_results(folder)


def test_a_whole_matrix_is_one_small_file(no_tables, tmp_path):
    """128 cells of 12,000 images, which take 250 MB as JSON lines."""
    rng, template, results = np.random.default_rng(0), store(tmp_path, "find", 1, train="adm"), []
    blank = template.table().take(np.arange(12_000) % 2)
    for test in GENIMAGE:
        ids = pa.array([f"{test}/imagenet_ai_0508/val/nature/ILSVRC2012_val_{n:08}.JPEG" for n in range(12_000)])
        contents = pa.array([rng.bytes(10).hex() for _ in range(12_000)])
        for train, track in ((train, track) for train in GENIMAGE for track in ("raw", "matched")):
            own = {"id": ids, "content": contents, "score": rng.random(12_000)}
            table = pa.table({name: own.get(name, blank[name]) for name in blank.column_names})
            fields = {"test_subset": test, "subset_id": test, "data_revision": test, "track": track, "images": 12_000}
            fields["detector"] = template.header.detector.model_copy(update={"train_subset": train})
            results.append(Result(template.path, template.header.model_copy(update=fields), lambda table=table: table))
    scores, *tables = staging.stage_dataset(results, staging.Whereabouts(), None, tmp_path / "staged")
    assert scores.stat().st_size < 20_000_000 and len(tables) == 6 and tables[0].read_text() == "128"


def test_a_large_push_goes_in_commits_that_fit_and_waits_when_told(no_tables, hub, tmp_path, monkeypatch):
    for number in range(60):
        store(tmp_path / "mine", f"mine {number}", 10)
    store(tmp_path / "theirs", "theirs", 10)
    store(tmp_path / "theirs", "mine 59", 12, hardware="another")
    sizes, waits, commit = [], [], Handler.commit

    def limited(self, *arguments):
        sizes.append(len(self.body.splitlines()) - 1)
        if len(sizes) in (1, 2):
            return self.send(429, {"error": "Too many requests"}, {"Retry-After": 30 * len(sizes)})
        if len(sizes) == 4:
            pushing.push(read_results(tmp_path / "theirs"), "user/board")
        return commit(self, *arguments)

    monkeypatch.setattr(Handler, "commit", limited)
    monkeypatch.setattr(pushing.time, "sleep", waits.append)
    pushing.push(read_results(tmp_path / "mine"), "user/board")
    assert sizes[:4] == [50, 50, 50, 16] and max(sizes) == 50 and waits[:2] == [30, 60]
    results = published(hub, tmp_path / "copy")
    assert len(results) == 61 and hub.repos[REPO].files["leaderboard.csv"] == b"61"
    assert [r.header.hardware for r in results if r.header.detector.name == "mine 59"] == ["another"]
    assert sum(name.endswith(".parquet") for name in hub.repos[REPO].files) == 61


def test_parts_keep_to_both_limits():
    assert list(staging.in_parts([1, 1, 1, 9, 2, 3, 1], int, 5, 2)) == [[1, 1], [1], [9], [2, 3], [1]]
