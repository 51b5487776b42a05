"""A function's scores hold for one run, or for the version that the user names."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from find_benchmark.run import runner
from find_benchmark.run.results import read_results
from helpers import write_classes
from running import Bench
from safetensors.torch import save_file

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture
def bench(cli, tmp_path):
    bench = Bench(cli, tmp_path)
    bench.version = None
    return bench


@pytest.fixture
def data(tmp_path):
    return write_classes(tmp_path / "data", 3, 3)


def results(*sources):
    return [result for result in read_results(*sources) if result.header.detector.kind != "control"]


def scores(bench):
    return [{round(row.score, 3) for row in result.rows()} for result in results(bench.out)]


def caught(bench):
    """The name and track of each row of the tables, and the percentage that it catches."""
    means = csv.DictReader(io.StringIO(bench.cli("find-bench", "table", bench.out, "--format=csv", "--means").out))
    rows = (row for row in means if row["kind"] != "control")
    return sorted((row["detector"], row["track"], float(row["generated_accuracy"])) for row in rows)


SAVERS = {
    "w.pth": lambda value, path: torch.save(torch.tensor(value), path),
    "w.safetensors": lambda value, path: save_file({"w": torch.tensor(value)}, path),
    "w.npy": lambda value, path: np.save(path, value),
    "w.txt": lambda value, path: path.write_text(str(value)),
    "helper.py": lambda value, path: path.write_text(f"VALUE = {value}"),
}


@pytest.mark.parametrize(
    ("file", "when_loaded", "when_called"),
    [
        ("w.txt", "float(open(os.environ['WEIGHTS']).read())", "w"),
        ("w.safetensors", "safetensors.numpy.load_file(os.environ['WEIGHTS'])['w'].item()", "w"),
        ("w.npy", "None", "numpy.load(os.environ['WEIGHTS'])"),
        ("w.pth", "None", "torch.load(os.path.join(os.path.dirname(__file__), 'w.pth'))"),
        ("helper.py", "__import__('helper').VALUE", "w"),
        ("helper.py", "None", "__import__('helper').VALUE"),
    ],
)
def test_one_row_follows_whatever_changed(bench, data, tmp_path, monkeypatch, file, when_loaded, when_called):
    monkeypatch.setenv("WEIGHTS", str(tmp_path / file))
    bench.file.write_text(
        "import os, numpy, torch, safetensors.numpy\n"
        f"def load():\n    print('loading')\n    w = {when_loaded}\n"
        f"    return lambda images: [{when_called} for _ in images]\n"
    )
    for value in (0.25, 0.25, 0.75):
        SAVERS[file](value, tmp_path / file)
        bench(data)
        assert scores(bench) == [{value}] and len(list(bench.out.glob("scores/mine/*"))) == 1
    assert caught(bench) == [("mine", "raw", 100)] and "loading" not in bench.done.out


def test_a_version_is_scored_once_and_keeps_its_row(bench, data):
    bench.edit("0.25")
    assert [bench(data, f"--model-version={version}") for version in "aaba"] == [6, 0, 6, 0]
    assert caught(bench) == [("mine (version a)", "raw", 0), ("mine (version b)", "raw", 0)]
    bench.edit("0.75")
    assert bench(data, "--model-version=a") == 6 and scores(bench) == [{0.25}, {0.25}, {0.75}]


def test_two_runs_never_share_a_row_and_the_earlier_is_marked_until_it_is_replaced(bench, data):
    bench.edit("0.25")
    bench(data, "--track", "raw", "jpeg96")
    bench.edit("0.75")
    for _ in range(2):
        bench(data)
        assert caught(bench) == [("mine", "raw", 100), *(("mine (earlier run)", t, 0) for t in ("jpeg96", "raw"))]
    assert bench.rows("detector") == [("mine",), *[("mine (earlier run)",)] * 2]
    bench(data, "--track", "raw", "jpeg96")
    assert caught(bench) == [("mine", "jpeg96", 100), ("mine", "raw", 100)]


def test_a_run_that_fails_replaces_nothing(bench, data):
    bench.edit("0.25")
    bench(data)
    bench.edit("1 / 0")
    bench(data, code=2)
    assert caught(bench) == [("mine", "raw", 0)]


@pytest.mark.parametrize("versions", [[], ["--model-version", "1", "1"]])
def test_two_functions_of_one_name_are_both_kept(bench, data, tmp_path, versions):
    for folder, value in (("a", 0.25), ("b", 0.75)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "net.py").write_text("def load(): import own; return lambda x: [own.VALUE] * len(x)")
        (tmp_path / folder / "own.py").write_text(f"VALUE = {value}")
    for _ in range(2):
        bench.run(data, "--track=raw", "--model", tmp_path / "a/net.py:load", tmp_path / "b/net.py:load", *versions)
        assert scores(bench) == [{0.25}, {0.75}] and "earlier" not in str(caught(bench))


@pytest.mark.parametrize("at_cell", [0, 1])
def test_of_two_jobs_in_one_folder_the_later_one_holds(bench, data, monkeypatch, at_cell):
    calls, score_cell, tracks = [], runner.score_cell, ["--track", "raw", "jpeg96"]

    def interrupted(runnable, test, *arguments):
        rows = score_cell(runnable, test, *arguments)
        calls.append(test)
        if len(calls) == at_cell + 1:
            bench.edit("0.75")
            assert bench(data, *tracks) == 12
        return rows

    monkeypatch.setattr(runner, "score_cell", interrupted)
    bench.edit("0.25")
    bench(data, *tracks)
    assert scores(bench) == [{0.75}] * 2 and len(list(bench.out.glob("scores/mine/*"))) == 2
    assert "| mine |" in bench.done.out


def test_a_clock_that_was_ahead_keeps_no_old_scores(bench, data):
    bench(data)
    (path,) = bench.out.glob("scores/mine/*")
    path.write_text(path.read_text().replace('"run_started":"2', '"run_started":"3'))
    bench.edit("0.75")
    assert bench(data) == 6 and scores(bench) == [{0.75}]


def test_an_earlier_releases_results_are_kept_and_marked(bench):
    shutil.copytree(FORMATS / "v2/scores", bench.out / "scores")
    (path,) = bench.out.glob("scores/model/*")
    header, _, rows = path.read_text().partition("\n")
    header = json.loads(header) | {"precision": "own", "created": "2001-01-01T00:00:00.000000+00:00"}
    header["entrant"] |= {"detector": "mine", "source": "function"}
    path.write_text(text := f"{json.dumps(header)}\n{rows}")
    assert bench.rows("detector") == [("mine",)]
    assert bench(FORMATS / "v1/data") == bench(FORMATS / "v1/data") == 8
    assert bench.rows("detector") == [("mine",), ("mine (earlier run)",)] and path.read_text() == text


def test_a_packed_run_is_replaced_too(bench, cli, data, tmp_path):
    for value in (0.25, 0.75):
        bench.edit(str(value))
        bench(data)
        assert cli("find-bench", "pack", bench.out, "--output", tmp_path / "all.parquet").code == 0
    assert [{row.score for row in result.rows()} for result in results(tmp_path / "all.parquet")] == [{0.75}]


def test_the_specimen_of_version_3_opens_whole():
    found = {result.header.detector.title: [row.score for row in result.rows()] for result in results(FORMATS / "v3")}
    assert found == {"mine (version 1)": [0.25] * 8, "mine (earlier run)": [0.5] * 8, "mine": [0.75] * 8}
