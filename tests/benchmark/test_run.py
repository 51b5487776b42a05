import csv
import io
import json
import re
import tracemalloc

import pytest
from find_benchmark.run.detectors import DetectorOptions
from find_benchmark.run.plan import Plan
from find_benchmark.run.results import read_results
from find_benchmark.run.runner import Evaluation
from helpers import QUICK, json_lines, picture, save_tiny_model, stock_vit, two_processes, write_classes
from mirrors import FULL, PINNED, full_mirror

from find_hf import Detector
from find_hf.data import open_data
from find_hf.data.shards.store import ShardStore
from find_hf.images import encode
from find_hf.training import Hardware

METHOD = ["--method", "find", *QUICK, "--epochs=1"]


@pytest.fixture
def bench(cli, genimage, tmp_path):
    """Run, and return the leaderboard's CSV rows for detectors other than the control."""

    def run(*arguments, data=genimage, control=False, code=0):
        done = cli(
            "find-bench",
            "run",
            "--data",
            data,
            "--output",
            tmp_path / "out",
            "--precision=fp32",
            "--device=cpu",
            *arguments,
        )
        assert done.code == code and "not GenImage scores" in done.out, done.err
        rows = csv.DictReader(io.StringIO(cli("find-bench", "table", tmp_path / "out", "--format=csv").out))
        return [row for row in rows if (row["kind"] == "control") == control]

    return run


@pytest.fixture
def scored(monkeypatch):
    """Counts the images that a model is given."""
    seen, prepare = [], Detector.prepare
    monkeypatch.setattr(Detector, "prepare", lambda *given, **options: seen.append(1) or prepare(*given, **options))
    return seen


def scores(folder):
    results = [result for result in read_results(folder) if result.header.detector.kind != "control"]
    return {(r.header.test_subset, r.header.track, row.id): row.score for r in results for row in r.rows()}


def test_the_matrix(bench, scored, tmp_path, genimage):
    rows = bench(*METHOD)
    assert [(row["train_subset"], row["track"], row["test_subset"]) for row in rows] == [
        (train, track, test)
        for train in ("sd14", "ldm")
        for track in ("raw", "matched")
        for test in ("sd14", "biggan", "ldm")
    ]
    assert len({row["weights_sha256"] for row in rows}) == 2 and {row["train_track"] for row in rows} == {"raw"}
    result = next(r for r in read_results(tmp_path / "out") if r.header.detector.kind == "method")
    assert result.header.detector.training_record["recipe"]["name"] == "quick" and result.header.hardware
    assert all("/val/" in row.id for row in result.rows())
    assert not any(str(genimage.parent) in path.read_text() for path in tmp_path.rglob("*.jsonl"))

    scored.clear()
    assert bench(*METHOD) == bench(*METHOD, "--protocol=sd14") == rows and not scored
    assert len(bench(*METHOD, "--protocol=sd14", "--train-track=matched", "--track=raw")) == len(rows) + 3
    assert len(list((tmp_path / "out/models").iterdir())) == 3


def test_the_control_wins_raw_and_not_matched(bench, tiny_model):
    rows = bench("--model", tiny_model, "--test-on", "sd14", control=True)
    assert {row["track"]: float(row["balanced_accuracy"]) for row in rows} == {"raw": 100, "matched": 50}


def test_the_command_the_run_and_the_table_agree(bench, cli, tiny_model, genimage, tmp_path):
    """Pitfall: the benchmark's preprocessing is not the one that users get."""
    (row,) = bench("--model", tiny_model, "--track=raw", "--test-on=ldm")
    detected = json_lines(
        cli("find-hf", "detect", genimage / "ldm/val", "--model", tiny_model, "--format=jsonl", "--precision=fp32").out
    )
    assert list(scores(tmp_path / "out").values()) == pytest.approx([found["score"] for found in detected], abs=1e-5)
    right = [(found["label"] == "generated") == ("/ai/" in found["path"]) for found in detected]
    assert float(row["accuracy"]) == pytest.approx(100 * sum(right) / 11, abs=1e-3)


def test_changes_never_reuse_old_scores(bench, scored, tmp_path):
    data, model = write_classes(tmp_path / "data/val", 3, 3).parent, save_tiny_model(tmp_path / "model")

    def run(*arguments):
        scored.clear()
        return len(bench("--model", model, "--track=raw", *arguments, data=data)), len(scored)

    assert run() == (1, 6) and run() == (1, 0)
    save_tiny_model(model, seed=1)
    assert run() == (2, 6)
    settings = json.loads((model / "preprocessor_config.json").read_text())
    (model / "preprocessor_config.json").write_text(json.dumps(settings | {"do_resize": False}))
    assert run() == (3, 6)
    picture(99).save(data / "val/ai/f000.png")
    assert run() == (4, 1)
    assert run("--precision=bf16") == (5, 6)


def test_models_with_one_name_are_both_kept(bench, cli, tmp_path):
    models = [save_tiny_model(tmp_path / str(seed) / "model", seed) for seed in range(2)]
    assert len(bench("--model", *models, "--track=raw", "--test-on=ldm")) == 2
    assert len(set(re.findall(r"\| model \\\[(\w+)", cli("find-bench", "table", tmp_path / "out").out))) == 2


def test_two_processes_count_each_image_once(bench, genimage, tiny_model, tmp_path):
    options = [
        "--model",
        tiny_model,
        *METHOD,
        "--train-on=ldm",
        "--test-on=ldm",
        "--batch-size=4",
        "--set=optimizer.name=sgd",
    ]
    bench(*options)
    two_processes("-m", "find_benchmark", "run", "--data", genimage, "--output", tmp_path / "two", *options)

    def rows(folder):
        return {(r.header.detector.title, r.header.track): list(r.rows()) for r in read_results(tmp_path / folder)}

    one, two = rows("out"), rows("two")
    assert one.keys() == two.keys() and len(two) == 6
    for key, shared in two.items():
        assert [row.id for row in shared] == [row.id for row in one[key]] and len({row.id for row in shared}) == 11
        assert [row.score for row in shared] == pytest.approx([row.score for row in one[key]], abs=1e-4)


def test_a_hub_classifier_on_streamed_hub_data(bench, hub, tmp_path):
    for part in stock_vit("artificial", "human"):
        part.save_pretrained(tmp_path / "vit")
    hub.add("model", "someone/vit", {path.name: path.read_bytes() for path in (tmp_path / "vit").iterdir()})
    hub.add("dataset", FULL, full_mirror(), PINNED[FULL])
    rows = bench("--model=someone/vit", "--streaming", "--test-on=adm", "--max-test-samples=10", data=FULL)
    assert [(row["detector"], row["real"], row["generated"]) for row in rows] == [("someone/vit", "5", "5")] * 2
    assert not [path for _, path in hub.requests if "/train/" in path]


def test_a_dry_run_says_what_would_be_downloaded_and_fetches_no_images(cli, hub, tmp_path, monkeypatch):
    hub.add("dataset", FULL, full_mirror(), PINNED[FULL])
    monkeypatch.setattr(ShardStore, "read", None)
    done = cli("find-bench", "run", "--data", FULL, "--output", tmp_path / "out", *METHOD, "--track=raw", "--dry-run")
    assert done.code == 0 and re.search(r"Download: [\d.]+[kM]B of images", done.out), done
    assert done.out.count("Train find") == done.out.count("Score find") > 1 and not (tmp_path / "out").exists()


def test_one_class_and_a_damaged_file(bench, tiny_model, tmp_path):
    data = write_classes(tmp_path / "photos", 4, 0, names=("real", "fake"))
    (data / "real/cut.jpg").write_bytes(encode(picture(), "JPEG")[:-90])
    rows = bench("--model", tiny_model, "--track", "all", data=data, code=1)
    assert len(rows) == 15 and {(row["real"], row["unscored"], row["auc"]) for row in rows} == {("4", "1", "")}


def test_memory_stays_flat(bench, tiny_model, tmp_path):
    def peak(count):
        data = tmp_path / str(count)
        (data / "real").mkdir(parents=True)
        for index in range(count):
            picture(size=(200, 200)).save(data / f"real/{index}.bmp")
        tracemalloc.start()
        plan = Plan(open_data(data), detectors=[DetectorOptions(str(tiny_model))])
        Evaluation(plan, tmp_path / "out", Hardware()).carry_out()
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    small = peak(30)
    assert peak(300) < small + 270 * 120_000 / 8  # An eighth of the added files.


def test_ablations(bench, tmp_path):
    options = [*QUICK, "--epochs=1", "--train-on=ldm", "--test-on=ldm", "--track=raw"]
    bench("--ablate=noise", *options)
    bench("--ablate=epsilon", "--epsilon", "0", "20", "50", *options)
    trained = [r.header.detector for r in read_results(tmp_path / "out") if r.header.detector.kind == "method"]
    noises = sorted(
        (e.training_record["recipe"]["noise"]["epsilon"], "+".join(e.training_record["recipe"]["noise"]["kinds"]))
        for e in trained
    )
    assert noises == [(20, "real"), *((50, kinds) for kinds in ["", "fake", "fake+real", "pure", "pure+real", "real"])]
    assert (
        len({detector.weights_sha256 for detector in trained}) == 7
        and (tmp_path / "out/epsilon.png").stat().st_size > 10_000
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a --method"),
        (METHOD, "no train split apart from its test images"),
        (["--model=default", "--track=sharp"], "no track 'sharp'"),
        (["--model=default", "--max-samples=8"], "--max-test-samples"),
    ],
)
def test_wrong_calls(cli, tmp_path, arguments, message):
    done = cli(
        "find-bench", "run", "--data", write_classes(tmp_path / "data", 4, 4), "--output", tmp_path / "out", *arguments
    )
    assert done.code == 2 and message in done.err
