"""A plain function, or a table of scores, on the leaderboard."""

import csv
import io

import pytest
from find_benchmark.publish.staging import stage_dataset
from find_benchmark.report import Whereabouts
from find_benchmark.run.results import read_results
from helpers import QUICK, write_classes
from running import Bench, write_pool


@pytest.fixture
def bench(cli, tmp_path):
    return Bench(cli, tmp_path)


@pytest.fixture
def data(tmp_path):
    return write_classes(tmp_path / "data", 3, 3)


def test_a_function_stands_beside_the_methods_trained_on_its_subset(bench, genimage, tiny_model):
    method = ["--method=find", *QUICK, "--epochs=1", "--protocol=sd14", "--test-on=ldm"]
    bench(genimage, "--name=Ours", "--trained-on=stable_diffusion_v_1_4", "--model", tiny_model, *method)
    assert bench.rows("detector", "kind", "train_subset", "auc")[0][1:] == ("method", "sd14", "100.0")
    boards = bench.done.out.split("\n## ")
    assert [("| Ours" in board, "| tiny" in board) for board in boards if "| find (quick" in board] == [(True, False)]


def test_other_training_data_is_named_and_can_be_corrected(bench, data):
    assert bench(data, "--trained-on=PorGAN") == 6 and bench(data, "--trained-on=ProGAN") == 0
    (detector,) = (r.header.detector for r in read_results(bench.out) if r.header.detector.kind == "model")
    assert detector.train_data == "ProGAN" and "ProGAN" in bench.done.out


def test_the_same_weights_keep_one_row_whatever_they_were_said_to_train_on(bench, cli, genimage):
    def rows():
        means = csv.DictReader(io.StringIO(cli("find-bench", "table", bench.out, "--format=csv", "--means").out))
        return [(row["detector"], row["train_subsets"]) for row in means if row["kind"] != "control"]

    assert bench(genimage) and rows() == [("mine (version 1)", "")]
    for subset in ("sd14", "ldm", "sd14"):
        assert bench(genimage, f"--trained-on={subset}") == 0 and rows() == [("mine (version 1)", subset)]


def test_a_corrected_training_subset_is_pushed_and_replaces_no_file(bench, genimage, tmp_path):
    hub, staged = tmp_path / "hub", tmp_path / "staged"
    bench(genimage, "--trained-on=PorGAN")
    stage_dataset(read_results(bench.out), Whereabouts(), None, hub)
    bench(genimage, "--trained-on=ProGAN")
    (new,) = (
        path for path in stage_dataset(read_results(bench.out), Whereabouts(), hub, staged) if path.suffix == ".parquet"
    )
    table = (staged / "leaderboard.md").read_text(encoding="utf-8")
    assert not (hub / new.relative_to(staged)).exists() and "ProGAN" in table and "PorGAN" not in table


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def other(): pass", "no function called load"),
        ("def load(): pass", "must return a callable"),
        ("def load(:", "SyntaxError"),
        ("def load(): return lambda images: 1 / 0", 'mine.py", line 1'),
        ("def load(): return lambda images: [0.5]", "one number for each of its 6 images"),
        ("def load(): return lambda images: [[0.5, 0.5]] * 6", "one number for each of its 6 images"),
        ("def load(): return lambda images: [-3.5] * 6", "returned -3.5"),
        ("def load(): return lambda images: [float('nan')] * 6", "returned nan"),
    ],
)
def test_a_faulty_function_stores_nothing(bench, data, source, message):
    bench.file.write_text(source)
    bench(data, code=2)
    assert message in bench.done.err and not (bench.out / "scores").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model=mine.py"], "as in mine.py:load"),
        (["--model=nowhere.py:load"], "no file nowhere.py"),
        (["--model", "default", "default", "--name=One"], "once for each --model"),
        (["--model=detectzoo:npr,threshold"], "KEY=VALUE"),
        (["--model=default", "--model-version=1"], "once for each function or DetectZoo detector"),
    ],
)
def test_wrong_entries(bench, data, arguments, message):
    done = bench.run(data, *arguments)
    assert done.code == 2 and message in done.err


def test_imported_scores(bench, cli, tmp_path):
    data = write_pool(tmp_path / "pool")
    rows = [line.split(",") for line in data.read_text().splitlines()[1:]]
    lines = [f".\\{path};{'0,9' if label == 'generated' else '0,2'}" for path, label, *_ in rows]

    def enter(lines, *arguments):
        (tmp_path / "s.csv").write_text("\r\n".join(["Path;Score", *lines]), encoding="utf-8-sig")
        options = ["--data", data, "--name=Theirs", "--output", bench.out, *arguments]
        return cli("find-bench", "import", tmp_path / "s.csv", *options)

    refused = enter([*lines[:-2], lines[-3], "stray.png;0,5", "44.png;7"])
    wanted = ["from 0 to 1 (1): 7 on line 46", "Repeated paths (1): 42.png", "(1): stray.png", "images (1): 43.png"]
    assert refused.code == 2 and [part for part in wanted if part not in refused.err] == []
    assert "'44.png', which is intact" in enter([*lines[:-1], "44.png;"]).err and not (bench.out / "scores").exists()

    done = enter(lines)
    assert done.code == 0 and "Theirs (imported)" in done.out
    assert enter(lines[::-1]).code == enter(lines, "--track=resaved").code == 0
    assert bench.rows("track", "accuracy") == [("raw", "100.0")] * 3 + [("resaved", "100.0")] * 3
