import json
import shutil
import signal

import pytest
import torch
from helpers import (
    QUICK,
    TINY,
    history,
    picture,
    python,
    tiny_find,
    training_record,
    two_processes,
    weights,
    write_classes,
)
from mirrors import FULL, PINNED, full_mirror
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.nn import functional as F

from find_hf import Detector
from find_hf.backbones import build_find
from find_hf.images import encode
from find_hf.training import Hardware, checkpoint
from find_hf.training.find_method import freeze_lower_layers
from find_hf.training.finetune.loop import Loop
from find_hf.training.finetune.step import accumulate_gradients, set_training_mode
from find_hf.training.hardware import create_accelerator


def test_it_learns_logs_and_keeps_its_best_epoch(train, genimage, tmp_path):
    done = train(tmp_path, *QUICK, "--epochs=8", "--set=optimizer.lr=1e-3", "--set=optimizer.head_lr=1e-2")
    records, record = history(tmp_path), training_record(tmp_path)
    assert records[-1]["train/epoch_loss"] < 0.8 * records[0]["train/epoch_loss"]
    assert record["best"] == max(records, key=lambda r: (r["val/balanced_accuracy"], -r["val/loss"]))
    assert (record["selected_on"], record["images"], record["selection_images"]) == (
        "holdout",
        {"real": 14, "generated": 14},
        {"real": 2, "generated": 2},
    )
    detector = Detector.load(tmp_path)
    reals, fakes = (list(detector.score_many(genimage.glob(f"ldm/val/{name}/*"))) for name in ("nature", "ai"))
    assert max(reals) < min(fakes)
    assert len(EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("train/loss")) == 32
    assert "leaks its labels" in done.err and "32/32" in done.err
    assert str(genimage.parent) not in (tmp_path / "config.json").read_text()


def test_the_saved_weights_are_the_best_epochs(train, tmp_path, monkeypatch):
    seen = []

    def second_is_best(model, *_):
        seen.append(model.head.weight.detach().clone())
        return {"val/balanced_accuracy": float(len(seen) == 2), "val/loss": 1.0}

    monkeypatch.setattr("find_hf.training.finetune.loop.validate", second_is_best)
    train(tmp_path, *QUICK)
    assert [torch.equal(weights(tmp_path)["head.weight"], epoch) for epoch in seen] == [False, True, False]


def test_selection_on_val_is_recorded(train, tmp_path):
    train(tmp_path, *QUICK, "--epochs=1", "--generator=ldm", "--select-on=val")
    record = training_record(tmp_path)
    assert (record["selected_on"], record["images"]["real"], record["best"]["val/images"]) == ("val", 8, 11)


@pytest.mark.parametrize(
    "options",
    [
        ["--recipe=paper", *TINY, "--epochs=2"],
        [*QUICK, "--precision=bf16", "--epochs=2"],
        TINY,
        ["--backbone=test_resnet", "--no-pretrained"],
    ],
)
def test_four_images_a_class_are_enough(train, tmp_path, options):
    data = write_classes(tmp_path / "data", 4, 4, names=("real", "fake"))
    train(tmp_path / "out", *options, data=data)
    assert 0 < Detector.load(tmp_path / "out").score(picture()) < 1


def test_streamed_and_downloaded_data_train_the_same_model(train, hub, tmp_path):
    hub.add("dataset", FULL, full_mirror(), PINNED[FULL])
    for name, options in {"streamed": ["--streaming"], "downloaded": []}.items():
        train(tmp_path / name, *QUICK, "--epochs=1", "--generator=adm", "--max-samples=20", *options, data=FULL)
    torch.testing.assert_close(weights(tmp_path / "streamed"), weights(tmp_path / "downloaded"), atol=0, rtol=0)
    assert training_record(tmp_path / "streamed")["data"] == f"{FULL}@{PINNED[FULL]}"


def test_damaged_files_are_skipped_named_and_counted(train, tmp_path, monkeypatch):
    """Pitfall: they become blank images with a label."""
    data = write_classes(tmp_path / "data", 8, 8)
    (data / "ai/empty.png").write_bytes(b"")
    (data / "nature/cut.JPEG").write_bytes(encode(picture(), "JPEG")[:-90])
    seen, to_batch = [], Loop._to_batch

    def noting(loop, loader, portion):
        read = [id for id, _, error in portion.outcomes if error is None]
        assert len(read) == (len(portion.crops.images) if portion.crops else 0)
        seen.extend(read)
        return to_batch(loop, loader, portion)

    monkeypatch.setattr(Loop, "_to_batch", noting)
    done = train(tmp_path / "out", *QUICK, data=data)
    assert set(json.loads((tmp_path / "out/damaged.json").read_text())) == {"ai/empty.png", "nature/cut.JPEG"}
    assert done.err.count("Skipped ai/empty.png") == 1 and "Skipped 2 damaged files" in done.err
    assert len(set(seen)) == 16 and not {"ai/empty.png", "nature/cut.JPEG"} & set(seen)


@pytest.mark.parametrize("micro_batch", [1, 3, 7])
def test_accumulated_gradients_equal_the_whole_batchs(micro_batch):
    model, _ = tiny_find()
    pixels, labels = torch.randn(7, 3, 32, 32), torch.tensor([0, 0, 1, 1, 1, 1, 1])
    whole = F.cross_entropy(model(pixels).logits, labels, label_smoothing=0.1)
    expected = torch.autograd.grad(whole, list(model.parameters()))
    loss = accumulate_gradients(create_accelerator(Hardware("cpu", "fp32")), model, pixels, labels, micro_batch, 0.1)
    torch.testing.assert_close([loss, *(p.grad for p in model.parameters())], [whole, *expected], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("source", ["folder", "stream"])
def test_two_processes_equal_one(train, hub, tmp_path, source):
    """With SGD, equal weights mean equal gradients. Pitfall: padding the last batch counts images twice.

    In the folder, 13 training images in batches of 4 leave one process without an image, and 11 are for validation.
    """
    if source == "folder":
        data, extra, validated = tmp_path / "data", ["--select-on=val"], 11
        write_classes(data / "train", 7, 6)
        write_classes(data / "val", 6, 5, seed=1)
    else:
        hub.add("dataset", FULL, full_mirror(), PINNED[FULL])
        data, extra, validated = FULL, ["--streaming", "--generator=adm", "--max-samples=22", "--select-on=val"], 22
    options = [
        "--recipe=paper",
        *TINY,
        "--precision=fp32",
        "--epochs=2",
        "--set=batch_size=4",
        "--set=optimizer.lr=0.02",
        *extra,
    ]
    train(tmp_path / "one", *options, data=data)
    two_processes("-m", "find_hf", "train", "--data", data, "--output", tmp_path / "two", "--micro-batch=2", *options)
    assert weights(tmp_path / "one")["head.weight"].abs().max() > 0.01
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-5, rtol=1e-4)
    assert history(tmp_path / "two") == [pytest.approx(record, abs=1e-4) for record in history(tmp_path / "one")]
    assert history(tmp_path / "two")[0]["val/images"] == validated


KILLED_WHILE_SAVING = """
import os, signal
from find_hf.cli import main
from find_hf.training import checkpoint
save, calls = checkpoint.save_file, []
def save_half(tensors, path, metadata):
    save(tensors, path, metadata)
    calls.append(path)
    if len(calls) == 7:
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
checkpoint.save_file = save_half
main()
"""


def test_a_killed_run_resumes_to_the_same_weights(train, genimage, tmp_path):
    options = [*QUICK, "--set=model.backbone_args.drop_path_rate=0.3", "--checkpoint-seconds=0"]
    train(tmp_path / "whole", *options)
    output = tmp_path / "killed"
    done = python(
        "-c",
        KILLED_WHILE_SAVING,
        "train",
        "--data",
        genimage,
        "--output",
        output,
        "--device=cpu",
        *options,
        check=False,
    )
    assert done.returncode == -signal.SIGKILL and not (output / "config.json").exists()
    assert checkpoint.read_progress(output / checkpoint.CHECKPOINT_FILE).step == 6

    assert "other settings (recipe.epochs, seed," in train(output, *options, "--epochs=9", "--seed=1", code=2).err
    assert "Resuming at step 6" in train(output, *options, "--workers=2").err
    torch.testing.assert_close(weights(output), weights(tmp_path / "whole"), atol=0, rtol=0)
    assert history(output) == history(tmp_path / "whole") and not list(output.glob("*checkpoint*"))


def test_a_finished_model_is_replaced_only_on_request_and_on_success(train, tiny_model, tmp_path):
    output = shutil.copytree(tiny_model, tmp_path / "model")
    (output / "notes.txt").write_text("mine")
    assert "--overwrite" in train(output, *QUICK, code=2).err
    assert (
        "Lower optimizer.lr"
        in train(
            output, "--recipe=paper", *TINY, "--overwrite", "--set=optimizer.lr=1e30", "--set=batch_size=4", code=2
        ).err
    )
    torch.testing.assert_close(weights(output), weights(tiny_model))
    train(output, *QUICK, "--overwrite")
    assert training_record(output)["recipe"]["name"] == "quick" and (output / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--backbone=nope"], "timm has no model"),
        (["--method=nope"], "Installed:"),
        (["--set=lr=1"], "lr: unknown key"),
    ],
)
def test_wrong_calls(train, tmp_path, arguments, message):
    assert message in train(tmp_path / "out", *arguments, code=2).err


def test_frozen_layers_keep_weights_and_statistics():
    model, _ = build_find("test_resnet", pretrained=False)
    freeze_lower_layers(model.backbone, 0.5)
    set_training_mode(model)
    assert not model.backbone.bn1.training and not model.backbone.bn1.weight.requires_grad
    assert model.backbone.layer4[0].bn1.training and model.backbone.layer4[0].bn1.weight.requires_grad
