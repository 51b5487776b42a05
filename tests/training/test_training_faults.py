"""A failure is never a success, and ends in a message."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from accelerate import PartialState
from helpers import QUICK, TINY, history, write_classes
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load_file, save, save_file

from find_hf.backbones import download_weights, find_weights
from find_hf.errors import UsageError
from find_hf.storage.saving import claim_output
from find_hf.training import Hardware
from find_hf.training.checkpoint import CHECKPOINT_FILE, read_progress, save_checkpoint
from find_hf.training.damage import MAX_IN_A_ROW, Damage
from find_hf.training.finetune.loop import Loop
from find_hf.training.hardware import create_accelerator

V1 = Path(__file__).parents[1] / "formats/v1"


def spoil(files):
    for number, file in enumerate(files):
        file.write_bytes(file.read_bytes()[: 60 + number])


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("train/ai", QUICK, "Training needs both classes"),
        ("train/nature", TINY, "Training needs both classes"),
        ("val/ai", [*QUICK, "--select-on=val"], "Validation needs both classes"),
    ],
)
def test_an_unreadable_class_gives_no_model(train, tmp_path, folder, options, message):
    for seed, split in enumerate(["train", "val"]):
        write_classes(tmp_path / "data" / split, 4, 4, seed)
    spoil((tmp_path / "data" / folder).iterdir())
    assert message in train(tmp_path / "out", *options, data=tmp_path / "data", code=2).err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("count", "message"), [(6, "Validation needs both classes"), (60, "50 generated images in a row")]
)
def test_a_class_that_is_lost_during_the_run_stops_it(train, tmp_path, monkeypatch, count, message):
    data = write_classes(tmp_path / "data", 4, count)
    monkeypatch.setattr("find_hf.training.running.warn_of_leak", lambda *_: spoil((data / "ai").iterdir()))
    assert message in train(tmp_path / "out", *QUICK, data=data, code=2).err
    assert not (tmp_path / "out/config.json").exists()


def test_scattered_damage_is_only_noted():
    damage = Damage()
    for number in range(3 * MAX_IN_A_ROW):
        damage.note(str(number), 1, "cut short" if number % MAX_IN_A_ROW else None)
    assert len(damage.files) == 3 * MAX_IN_A_ROW - 3


def cut_short(path):
    os.truncate(path, path.stat().st_size - 100)


def garble_the_progress(path):
    path.write_bytes(path.read_bytes().replace(rb"\"step\": 2,", rb"\"step\": x,"))


def lose_a_tensor(path):
    save_checkpoint(path, read_progress(path), {k: v for k, v in load_file(path).items() if k != "model/head.bias"})


def zero_some_bytes(path):
    save_checkpoint(path, read_progress(path), load_file(path))
    path.write_bytes(path.read_bytes()[:-200] + bytes(200))


def lose_the_metadata(path):
    save_file({"mine": torch.ones(1)}, path)


@pytest.mark.parametrize("damage", [cut_short, garble_the_progress, lose_a_tensor, zero_some_bytes, lose_the_metadata])
def test_a_damaged_checkpoint_is_named_and_kept(train, tmp_path, damage):
    path = Path(shutil.copy(V1 / CHECKPOINT_FILE, tmp_path))
    claim_output(tmp_path)
    damage(path)
    before = path.read_bytes()
    done = train(tmp_path, "--recipe", V1 / "recipe.toml", data=V1 / "data", code=2)
    assert "is not a whole checkpoint" in done.err and path.read_bytes() == before


@pytest.mark.parametrize(
    "wrong", ["nonsense=1", "num_heads=5", "patch_size=0", "depth='two'", "in_chans=1", "img_size=[8]"]
)
def test_wrong_backbone_args_are_named(train, tmp_path, wrong):
    done = train(tmp_path, *QUICK, f"--set=model.backbone_args.{wrong}", code=2)
    assert "does not work with backbone_args" in done.err and wrong.partition("=")[0] in done.err


@pytest.mark.parametrize(
    "option",
    ["--epochs=2", "--select-on=val", "--micro-batch=2", "--checkpoint-seconds=5", "--compile", "--channels-last"],
)
def test_an_option_of_the_other_trainer_is_an_error(train, tmp_path, option):
    message = train(tmp_path, *TINY, option, code=2).err
    assert option.partition("=")[0] in message and "not apply" in message and "robust" in message


@pytest.mark.parametrize(
    "name", ["metrics.jsonl", "model.safetensors.bak", "logs/mine.txt", "checkpoint-features/mine"]
)
@pytest.mark.parametrize("overwrite", [[], ["--overwrite"]])
def test_a_folder_of_the_users_is_left_as_it_is(train, tmp_path, name, overwrite):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    assert "did not write" in train(tmp_path, *QUICK, *overwrite, code=2).err
    assert sorted(tmp_path.rglob("*")) == before and (tmp_path / name).read_text() == "mine"


def test_a_model_keeps_its_metrics_and_logs_until_the_next_is_complete(train, tmp_path, monkeypatch):
    train(tmp_path, *QUICK, "--epochs=1")
    before = {path: path.read_bytes() for path in tmp_path.rglob("[!.]*") if path.is_file()}
    save = Loop._save
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_save", lambda loop: save(loop) or sys.exit(9))
        train(tmp_path, *QUICK, "--epochs=2", "--overwrite", code=9)
    assert all(path.read_bytes() == stored for path, stored in before.items())
    assert "Resuming" in train(tmp_path, *QUICK, "--epochs=2", "--overwrite").err
    assert len(history(tmp_path)) == 2


def test_a_full_disk_ends_in_a_message(train, tmp_path, monkeypatch):
    def full(*_):
        raise SafetensorError("Error while serializing: I/O error: No space left on device (os error 28)")

    monkeypatch.setattr("find_hf.training.checkpoint.save_file", full)
    message = train(tmp_path, *QUICK, code=2).err
    assert "No space left" in message and "Traceback" not in message and not (tmp_path / "config.json").exists()


def test_tf32_is_off_while_training(train, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(Loop, "train", lambda _: seen.append(torch.backends.cudnn.allow_tf32))
    train(tmp_path, *QUICK)
    assert seen == [False] and torch.backends.cudnn.allow_tf32


def test_a_backbone_that_was_cached_by_its_commit_is_found_offline(hub, monkeypatch):
    file, commit = "open_clip_model.safetensors", "a" * 40
    hub.add("model", "owner/clip", {file: save({"weight": torch.ones(1)})}, commit)
    path = download_weights("owner/clip", file, commit)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert find_weights("clip", "owner/clip") == (path, {"repo": "owner/clip", "file": file, "revision": commit})
    for missing in ("owner/other", f"owner/clip@{'b' * 40}"):
        with pytest.raises(UsageError, match="Found no safetensors"):
            find_weights("clip", missing)


def test_workers_are_counted_from_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(12)), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert Hardware().workers_on(torch.device("cuda")) == 4


def test_processes_wait_for_hours_while_one_downloads(monkeypatch):
    asked = {}

    def note(**options):
        asked.update(options)
        raise ConnectionAbortedError

    launched = {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    monkeypatch.setattr(os, "environ", {**os.environ, **launched})
    monkeypatch.setattr(torch.distributed, "init_process_group", note)
    monkeypatch.setattr(PartialState, "_shared_state", {})
    with pytest.raises(ConnectionAbortedError):
        create_accelerator(Hardware("cpu", "fp32"))
    assert asked["timeout"].total_seconds() >= 12 * 3600
