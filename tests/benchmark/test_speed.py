"""What `find-bench speed` computes. No test here depends on how long anything takes."""

import json
import sys
from functools import partial

import numpy as np
import pytest
import torch
from find_benchmark.speed import matrix, timing
from find_benchmark.speed.processes import time_process
from find_benchmark.speed.tables import speed_tables
from find_benchmark.speed.tasks import count_operations
from helpers import TINY, python
from stored import store
from transformers import ViTConfig

ONCE = ["--seconds=0", "--repeats=2", "--device=cpu"]


def test_table_two_has_every_repeat_and_both_ratios(cli, pixel_model, tmp_path, monkeypatch):
    monkeypatch.setattr("find_benchmark.speed.tasks.ViTConfig", partial(ViTConfig, num_hidden_layers=0))
    monkeypatch.setattr("find_benchmark.speed.detectors.matrix_rate", lambda *_: 1e11)
    small = ["--backbone=test_resnet", "--no-pretrained", "--reconstruction-model", pixel_model, "--set=model.steps=2"]
    options = ["--precision=bf16", "--output", tmp_path / "s.json", *ONCE, *small]
    done = cli("find-bench", "speed", "--method", "find", "dire", *options)
    rows = json.loads((tmp_path / "s.json").read_text())["detectors"]
    assert [(row["name"][:4], row["precision"], bool(row["reconstruction"])) for row in rows] == [
        ("stoc", "fp32", False),
        ("find", "bf16", False),
        ("dire", "fp32", True),
        ("dire", "bf16", True),
    ]
    assert all(len(row["model_only"]) == len(row["from_files"]) == 2 and row["operations"] > 0 for row in rows)
    assert "At equal precision (bf16)" in done.out and "random" in done.out


def test_ratios_and_shares_by_hand():
    def row(name, precision, rate, baseline=False, reconstruction=()):
        rates = {"model_only": [rate], "from_files": [rate / 4, rate / 2, rate], "reconstruction": reconstruction}
        return {"name": name, "runtime": "x", "precision": precision, "baseline": baseline, **rates} | common

    common = {"operations": 1e9}
    rows = [row("stock", "fp32", 10), row("ours", "bf16", 50)]
    rows += [row("slow", "fp32", 0.5, True, [0.9]), row("slow", "bf16", 2, True, [0.9])]
    record = {"setup": "", "notes": [], "detectors": rows, "matrix_rates": {"fp32": 2e10, "bf16": 1e11}}
    main, ratios = ([[v.text for v in cells[1:]] for cells in t.rows] for t in speed_tables(record))
    assert main[1] == ["–", "20.0", "20.0", "50.0 [50.0, 50.0]", "25.0 [12.5, 50.0]", "5.00", "50%"]
    assert main[2][:3] == ["1,800", "200", "2,000"]
    assert ratios == [["100", "25.0"]]

    outrun = next(speed_tables(record | {"matrix_rates": {"fp32": 2e10, "bf16": 4e10}}))
    assert outrun.columns[-1] == "Times stock" and [v.text for v in outrun.rows[1][1:]] == main[1][:-1]


def test_interfaces_are_in_times_stock_by_hand():
    runs = {"first": [[9, 10, 900]], "later": [[1, 2, 300], [3, 4, 500]]}
    rows = [{"name": "stock", "precision": "fp32", "rates": {"pipeline": [3, 5]}, **runs, "first": []}]
    rows.append({"name": "ours", "precision": "int8", "rates": {"detect": [10], "score_many": [1, 12, 13]}, **runs})
    rows.append({"name": "rival", "precision": "fp32", "rates": {"score_many": [2]}, "first": [], "later": []})
    tables = speed_tables({"setup": "", "interfaces": rows})
    rates, starts = ([[value.text for value in cells] for cells in table.rows] for table in tables)
    assert rates == [["ours", "int8", "2.50", "3.00"], ["rival", "fp32", "–", "0.500"]]
    assert starts == [["stock", "–", "–", "2.00", "400"], ["ours", "9.00", "900", "2.00", "400"]]


def test_each_interface_and_each_number_of_workers_is_timed(cli, tiny_model, monkeypatch):
    monkeypatch.setattr("find_benchmark.speed.tasks.ViTConfig", partial(ViTConfig, num_hidden_layers=0))
    call = ["find-bench", "speed", "--model", tiny_model, "--count=3", "--process-repeats=0", *ONCE]
    table = cli(*call, "--of=interfaces").out
    assert "| detect | score_many | score | from_pretrained | pipeline | plain pipeline |" in table
    assert "| tiny |" in table and "–" not in table
    assert "| Workers: 1 |" in cli(*call, "--of=workers").out
    assert "default settings" in cli(*call, "--of=interfaces", "--precision=fp32").err


def test_a_slow_first_call_is_left_out(monkeypatch):
    clock, costs = [0.0], iter([30])
    monkeypatch.setattr(timing, "now", lambda: clock[0])
    task = timing.Task(lambda count: clock.__setitem__(0, clock[0] + next(costs, count / 8)), 4)
    timing.measure([task], seconds=4, repeats=3)
    assert task.rates == [8, 8, 8]


@pytest.mark.parametrize(("precision", "rounding"), [("fp32", 0), ("int8", 0), ("bf16", 2**-8)])
def test_openvinos_timed_product_is_the_whole_product(precision, rounding):
    rng = np.random.default_rng(0)
    left, right = (rng.integers(low, 50, (64, 64)).astype(np.float32) for low in (0, -50))
    product = matrix._in_openvino(left, right, precision)()[0]
    np.testing.assert_allclose(product, left @ right.T, atol=0.5, rtol=rounding)


def test_operations_include_attention():
    values = torch.ones(1, 2, 10, 4)
    attend = partial(torch.nn.functional.scaled_dot_product_attention, values, values, values)
    assert count_operations(attend) == 2 * 2 * (2 * 10 * 10 * 4)


def test_a_process_is_charged_its_own_memory():
    child = "import time; block = b'x' * 60_000_000; print(flush=True); time.sleep(1)"
    assert 60 < time_process([sys.executable, "-c", child]).peak_megabytes < 120


def test_a_training_step_is_timed_beside_timm(cli):
    done = cli("find-bench", "speed", "--of=training", "--precision=fp32", *ONCE, *TINY)
    assert done.code == 0 and all(name in done.out for name in ("plain timm loop", "our step", "our loader"))


def test_the_leaderboard_is_timed_beside_detectzoo(tiny_model):
    options = ["--of=harness", "--model", tiny_model, "--harness-images=4", *ONCE]
    assert python("-m", "find_benchmark", "speed", *options).stdout.count("| DetectZoo's evaluator") == 2


def test_agreement_counts_changed_verdicts(cli, tmp_path):
    store(tmp_path, "a", 20, precision="fp32")
    assert cli("find-bench", "agreement", tmp_path).code == 2
    store(tmp_path, "a", 17, precision="int8")
    row = cli("find-bench", "agreement", tmp_path).out.splitlines()[-1]
    assert row.startswith("| a | int8 | 20 | 1.0000 | -0.") and row.endswith("| 15.0% | 0.800 | 0 |")
