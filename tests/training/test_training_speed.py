"""What makes training faster must not change what it learns."""

import os
import subprocess
from pathlib import Path

import pytest
import torch
from helpers import QUICK, tiny_find, weights
from learning import check_learning, check_resuming

from find_hf import NoiseAugmentingCollator
from find_hf.data import open_data
from find_hf.training.finetune.batches import Loader
from find_hf.training.finetune.loop import Loop

RESNET = ["--recipe=quick", "--backbone=test_resnet", "--no-pretrained", "--precision=fp32", "--epochs=2"]


def test_each_process_reads_its_own_rows_alone(genimage, monkeypatch):
    images = open_data(genimage).load("train", ()).select(slice(0, 25))
    read, asked = images.store.read, []
    monkeypatch.setattr(images.store, "read", lambda positions: asked.extend(positions) or read(positions))
    collator = NoiseAugmentingCollator(tiny_find()[1], seed=0)
    sizes = [
        [len(portion.outcomes) for portion in Loader(collator, 8, rank=rank, processes=3).portions(images, 0, skip=1)]
        for rank in range(3)
    ]
    assert sizes == [[3, 3, 1], [3, 3, 0], [2, 2, 0]] and sorted(asked) == sorted(images.positions[8:])


def test_a_run_may_resume_channels_last(train, tmp_path, monkeypatch):
    options = [*RESNET, "--set=model.crop_size=32", "--set=optimizer.lr=1e-3", "--max-samples=10"]
    save, formats = Loop._save, []

    def save_and_stop(loop):
        save(loop)
        formats.append(loop.model.backbone.layer2[0].conv1.weight.is_contiguous(memory_format=torch.channels_last))
        if len(formats) == 1:
            raise SystemExit(9)

    monkeypatch.setattr(Loop, "_save", save_and_stop)
    monkeypatch.setattr("find_hf.training.finetune.loop._merit", lambda record: record["epoch"])
    train(tmp_path / "mixed", *options, code=9)
    train(tmp_path / "mixed", *options, "--channels-last")
    train(tmp_path / "plain", *options)
    assert formats[:2] == [False, True]
    torch.testing.assert_close(weights(tmp_path / "mixed"), weights(tmp_path / "plain"), atol=5e-5, rtol=1e-3)


def test_compiled_steps_give_the_same_model(train, tmp_path, monkeypatch):
    """The graphs are traced and then run as they are, since generating their code takes minutes."""
    graphs, compile = [], torch.compile
    backend = lambda graph, _: graphs.append(graph) or graph.forward  # noqa: E731
    monkeypatch.setattr(torch, "compile", lambda model: compile(model, backend=backend))
    for name, options in {"plain": [], "compiled": ["--compile"]}.items():
        train(tmp_path / name, *QUICK, "--epochs=1", "--max-samples=10", *options)
    assert graphs
    torch.testing.assert_close(weights(tmp_path / "compiled"), weights(tmp_path / "plain"), atol=1e-6, rtol=0)


def test_the_gpu_script_names_a_failed_step_and_keeps_no_stale_result(tmp_path):
    """With stand-ins for the programs that need a GPU."""
    programs = {
        "python": "echo passed",
        "find-bench": '[[ "$*" != *channels-last* ]] && echo "$*" > "$3"',
        "timeout": f'echo $(($2 + $3)) >> "{tmp_path}/limits"; exec "${{@:4}}"',
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (output := tmp_path / "gpu.jsonl").write_text("stale")
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "OUTPUT": str(output)}
    script = Path(__file__).parents[2] / "benchmark/results/gpu.sh"
    done = subprocess.run(["bash", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.endswith(": training_compiled\n") and "passed" in done.stdout
    records = output.read_text().splitlines()
    assert len(records) == 5 and all(record.startswith("speed ") for record in records)
    assert sum(map(int, (tmp_path / "limits").read_text().split())) < 590


@pytest.mark.parametrize(("precision", "seed"), [("fp32", 1), ("bf16", 0)])
def test_what_the_gpu_tests_ask_holds_on_a_cpu(cli, genimage, tmp_path, monkeypatch, precision, seed):
    options = ["--device=cpu", "--workers=0", f"--precision={precision}", f"--seed={seed}"]
    check_learning(cli, genimage, tmp_path / "whole", *options)
    check_resuming(cli, genimage, tmp_path / "stopped", tmp_path / "whole", monkeypatch, *options)
