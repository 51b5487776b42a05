"""A stored result means what it says, and none is lost."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from find_benchmark.run import cells
from find_benchmark.run.results import read_results
from helpers import QUICK, picture, write_classes
from running import Bench, write_pool
from stored import store

from find_hf import Detector
from find_hf.errors import ImageError, UsageError

V1 = Path(__file__).parents[1] / "formats/v1"
V2 = V1.with_name("v2")


@pytest.fixture
def bench(cli, tmp_path):
    return Bench(cli, tmp_path)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.jsonl")}


def detectors(folder):
    return [result for result in read_results(folder) if result.header.detector.kind != "control"]


def test_data_sets_of_one_name_are_both_kept(bench, tmp_path):
    first, second = (write_classes(tmp_path / name / "images", 3, 3, seed=seed) for seed, name in enumerate("AB"))
    assert bench(first) == 6
    before = files(bench.out)
    assert bench(second) == 6 and bench(first) == 0 and files(bench.out).items() >= before.items()
    assert len({result.header.data_id for result in detectors(bench.out)}) == len(bench.rows("data")) == 2


def test_renamed_data_is_not_scored_or_counted_again(bench, tmp_path):
    for seed, name in enumerate(["flux", "sdxl"]):
        write_classes(tmp_path / "data" / name / "val", 3, 3, seed=seed)
    assert bench(tmp_path / "data") == 12
    before = files(bench.out)
    (tmp_path / "data/flux").rename(tmp_path / "data/zeta")
    moved = (tmp_path / "data").rename(tmp_path / "moved")
    assert bench(moved, "--name=other", "--test-on=zeta") == 0 and files(bench.out).items() >= before.items()
    assert bench.rows("detector", "data", "test_subset") == [
        ("mine", "moved", "sdxl"),
        ("mine", "moved", "zeta"),
        ("other", "moved", "zeta"),
    ]
    (moved / "zeta").rename(moved / "flux")
    assert bench(moved) == 0 and bench.rows("test_subset") == [("flux",), ("flux",), ("sdxl",)]


def test_a_method_is_not_retrained_for_a_name_or_a_precision(bench, tmp_path):
    for seed, split in enumerate(["train", "val"]):
        write_classes(tmp_path / "data/flux" / split, 4, 4, seed=seed)
    method = ["--method=find", *QUICK, "--epochs=1", "--track=raw"]
    assert bench.run(tmp_path / "data", *method).code == 0
    (tmp_path / "data/flux").rename(tmp_path / "data/zeta")
    next((bench.out / "models").iterdir()).rename(bench.out / "models/find_flux_as-another-release-named-it")
    assert (
        bench.run(tmp_path / "data", *method).code
        == bench.run(tmp_path / "data", *method, "--precision=bf16").code
        == 0
    )
    assert len(list((bench.out / "models").iterdir())) == 1
    assert bench.rows("train_subset", "test_subset", "precision") == [
        ("zeta", "zeta", "bf16"),
        ("zeta", "zeta", "fp32"),
    ]


def test_shared_real_images_are_scored_once_with_one_crop(bench, tmp_path):
    assert bench(write_pool(tmp_path / "pool"), "--track", "raw", "matched") == 2 * (10 + 12)
    results = detectors(bench.out)
    assert len(results) == 6 and {r.header.crop for r in results if r.header.track == "matched"} == {44}
    rows = next(r for r in results if r.header.test_subset == "sdxl").rows()
    assert Counter((row.shared, row.generator, row.kind, row.group) for row in rows) == {
        (False, "sdxl", "sdxl", "test-sdxl"): 3,
        (True, "", "phone", "test-phone"): 9,
        (True, "", "scan", "test-scan"): 3,
    }


def test_a_part_is_balanced_spread_and_reused(bench, tmp_path):
    data = write_pool(tmp_path / "pool")
    assert bench(data, "--test-part=10") == 10
    part = {row.id: row.kind for result in detectors(bench.out) for row in result.rows()}
    kinds = Counter(part.values())
    assert [kinds[name] for name in ("flux", "sdxl", "tiny")] == [2, 2, 1] and {kinds["phone"], kinds["scan"]} == {2, 3}
    assert bench(data, "--test-part=14") == 4 and bench(data) == 8 and bench(data, "--test-part=12") == 0
    bench(data, "--test-part=4", code=2)
    assert "too small" in bench.done.err


def test_one_training_on_all_generators(bench, tmp_path):
    options = ["--method=find", *QUICK, "--epochs=1", "--protocol=pooled", "--max-samples=12", "--seed", "0", "1"]
    assert bench.run(write_pool(tmp_path / "pool"), *options, "--track=raw").code == 0
    infos = [result.header.detector for result in detectors(bench.out)]
    assert Counter((detector.train_subset, detector.seed) for detector in infos) == {("all", 0): 3, ("all", 1): 3}
    assert all({"flux", "sdxl"} <= set(detector.train_generators) for detector in infos)


@pytest.mark.parametrize("failure", [MemoryError(), ImageError("the model gave no finite score")])
def test_only_a_fault_of_the_file_is_stored_as_one(bench, tiny_model, tmp_path, monkeypatch, failure):
    def score_many(self, images):
        for number, _ in enumerate(images):
            if number == 5 and isinstance(failure, MemoryError):
                raise failure
            yield failure if number == 5 else 0.25

    data, options = write_classes(tmp_path / "data", 4, 4), ["--model", tiny_model, "--track=raw", "--precision=fp32"]
    monkeypatch.setattr(cells, "CHUNK", 4)
    with monkeypatch.context() as patch:
        patch.setattr(Detector, "score_many", score_many)
        assert bench.run(data, *options).code == 2 and not files(bench.out)
    (unfinished,) = bench.out.rglob("*.unfinished")
    unfinished.write_bytes(unfinished.read_bytes() + b'\n{"id": "half a li')
    assert bench.run(data, *options).code == 0
    assert [row.score == 0.25 for row in detectors(bench.out)[0].rows()] == [True] * 4 + [False] * 4
    assert bench.rows("unscored") == [("0",)]


def test_a_damaged_score_file_is_refused_and_then_made_again(bench, tmp_path):
    data = write_classes(tmp_path / "data", 3, 3)
    bench(data)
    path = detectors(bench.out)[0].path
    path.write_bytes(path.read_bytes()[:-30])
    assert bench.cli("find-bench", "table", bench.out).code == 2
    assert bench(data) == 6 and bench.rows("real") == [("3",)]


def test_a_run_in_a_folder_of_version_1_reuses_it_and_drops_nothing(bench, monkeypatch):
    shutil.copytree(V1 / "scores", bench.out / "scores")
    (old,) = (path for path in files(bench.out) if path.parent.name == "model")
    header, *lines = old.read_text().splitlines()
    header = json.loads(header)
    header["entrant"] |= {"detector": "absent", "weights_sha256": "0"}
    lines[0] = json.dumps(json.loads(lines[0]) | {"score": None, "error": "cannot read the image: "})
    old.write_text("\n".join([old.read_text().partition("\n")[0], *lines, ""]))
    old.with_name("absent.jsonl").write_text("\n".join([json.dumps(header), *lines, ""]))
    before, seen = files(bench.out), []
    monkeypatch.setattr(Detector, "score_many", lambda _, images: (seen.append(1) or 0.25 for _ in images))

    assert bench.run(V1 / "data", "--model", V1 / "model", "--track=raw", "--precision=fp32").code == 0
    assert len(seen) == 1 and files(bench.out).items() >= before.items()
    assert bench.rows("detector", "unscored") == [("absent", "1"), ("model", "0")]
    absent, model = sorted(detectors(bench.out), key=lambda result: result.header.detector.name)
    assert (absent.header.data_id, absent.header.data_revision) == (model.header.data_id, model.header.data_revision)
    assert list(absent.columns().ids) == list(model.columns().ids)
    assert (absent.columns().scores == model.columns().scores).sum() == 7


def test_renamed_files_stay_paired(bench, tmp_path):
    data = write_classes(tmp_path / "data", 3, 3)
    bench(data)
    (data / "ai/f000.png").rename(data / "ai/z.png")
    bench.edit("1 - image.resize((1, 1)).getpixel((0, 0))[0] / 255")
    bench(data, "--name=opposite")
    first, second = detectors(bench.out)
    assert first.header.data_revision == second.header.data_revision
    np.testing.assert_allclose(first.columns().scores + second.columns().scores, 1)


def test_a_packed_file_reads_like_its_folders(bench, cli, tmp_path):
    data = write_classes(tmp_path / "data", 3, 3)
    (data / "ai/cut.png").write_bytes((data / "ai/f000.png").read_bytes()[:200])
    picture(9).save(data / "ai/ä,\n.png")
    bench(data, code=1)
    shutil.copytree(V1 / "scores", tmp_path / "old/scores")
    store(tmp_path / "more", "unwanted", 10)
    packed, folders = tmp_path / "all.parquet", [bench.out, tmp_path / "old"]
    assert cli("find-bench", "pack", folders[0], "--output", packed).code == 0
    assert cli("find-bench", "pack", folders[1], tmp_path / "more", "--output", packed, "--without=unwanted").code == 0

    def contents(*sources):
        return {result.header.key: (result.header, list(result.rows())) for result in read_results(*sources)}

    assert contents(packed) == contents(*folders) == contents(packed, *folders) and len(contents(packed)) == 4
    assert packed.with_suffix(".csv").read_text() == cli("find-bench", "table", *folders, "--format=csv").out
    packed.write_bytes(packed.read_bytes()[:-200])
    with pytest.raises(UsageError, match="damaged"):
        read_results(packed)
    packed.unlink()
    assert "would be replaced" in cli("find-bench", "pack", *folders, "--output", packed).err


@pytest.mark.parametrize("source", [V2, V2 / "scores.parquet"])
def test_the_specimens_of_version_2_open_whole(source):
    (result,), (old,) = detectors(source), detectors(V1)
    assert result.header.format_version == 2 and result.header.detector.train_generators == ("data",)
    assert {row.id: row.score for row in result.rows()} == pytest.approx({r.id: r.score for r in old.rows()}, abs=1e-4)
    assert len(set(result.columns().contents)) == 8
