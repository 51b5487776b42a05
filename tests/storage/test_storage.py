"""Writing models without harm to other files, and records that follow the weights."""

import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from helpers import picture, save_tiny_model, stock_vit, tiny_find
from huggingface_hub import HfApi
from loopback_hub import TOKEN
from transformers import AutoModelForImageClassification, Trainer, TrainingArguments, pipeline

from find_hf import Detector, FindForImageClassification, pretrained
from find_hf.errors import UsageError
from find_hf.scoring.calibration import move_operating_point
from find_hf.storage.exporting import export_model
from find_hf.storage.loading import load_model
from find_hf.storage.locating import resolve_model
from find_hf.storage.saving import check_model_output, claim_output, writing_model

V1 = Path(__file__).parents[1] / "formats/v1"
RECORDS = {
    "calibration": {"false_alarms": 0.01, "probability": {"slope": 2.0, "intercept": 0.0, "prior": 0.5}},
    "provenance": {"data": "ours"},
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def write(folder, *names, overwrite=True):
    with writing_model(folder, overwrite) as staging:
        for name in ("config.json", *names):
            (staging / name).write_text("{}")


@pytest.mark.parametrize("name", ["model.safetensors", "model.safetensors.bak", "metrics.jsonl", "config.json"])
def test_a_folder_that_is_not_ours_is_refused(cli, tiny_model, tmp_path, name):
    (tmp_path / name).write_text('{"model_type": "bert"}')
    before = contents(tmp_path)
    for command in (["export", tiny_model], ["calibrate", tmp_path], ["train", "--data", tmp_path]):
        done = cli("find-hf", *command, "--output", tmp_path, "--overwrite")
        assert done.code == 2 and "did not write" in done.err and contents(tmp_path) == before


def test_overwriting_replaces_the_old_models_files_and_no_others(tmp_path):
    (tmp_path / ".DS_Store").touch()
    write(tmp_path, "model.onnx", "LICENSE", "README.md")
    theirs = dict.fromkeys(["model.safetensors.bak", "metrics.jsonl", "model.bin", "README.md"], b"theirs")
    for name, text in theirs.items():
        (tmp_path / name).write_bytes(text)
    write(tmp_path, "model.safetensors", "README.md")
    after = contents(tmp_path)
    assert after.items() >= theirs.items()
    assert after.keys() - theirs.keys() == {".DS_Store", ".find-hf.json", "config.json", "model.safetensors"}
    for attempt in (lambda: write(tmp_path, "model.bin"), lambda: claim_output(tmp_path)):
        with pytest.raises(UsageError, match="in the way"):
            attempt()
    assert contents(tmp_path) == after


@pytest.mark.parametrize("specimen", ["model", "head", "univfd"])
def test_a_folder_of_the_last_release_is_ours(tmp_path, specimen):
    folder = shutil.copytree(V1 / specimen, tmp_path / "old")
    (folder / "expected.json").write_text("theirs")
    write(folder)
    assert contents(folder).keys() == {".find-hf.json", "config.json", "expected.json"}


def test_an_unfinished_run_is_ours(tmp_path):
    check_model_output(V1 / "robust/unfinished", False, resumes=True)
    claim_output(tmp_path)
    (tmp_path / "logs").mkdir()
    (tmp_path / "metrics.jsonl").touch()
    check_model_output(tmp_path, False, resumes=True)
    with pytest.raises(UsageError, match="--overwrite"):
        write(tmp_path, overwrite=False)
    write(tmp_path, "metrics.jsonl")
    assert (tmp_path / "logs").is_dir()


def test_a_folder_that_was_emptied_and_used_again_loses_nothing_unasked(cli, tiny_model, tmp_path):
    write(tmp_path, "model.safetensors")
    (tmp_path / "config.json").unlink()  # `rm *` leaves the hidden list of the model's files.
    (tmp_path / "model.safetensors").write_text("theirs")
    before = contents(tmp_path)
    for command in (["export", tiny_model], ["calibrate", tmp_path], ["train", "--data", tmp_path]):
        done = cli("find-hf", *command, "--output", tmp_path)
        assert done.code == 2 and "such as model.safetensors" in done.err and contents(tmp_path) == before


def test_of_two_writers_one_wins_whole(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        attempts = [pool.submit(write, tmp_path, name, overwrite=False) for name in "ab"]
    (winner,) = (name for name, attempt in zip("ab", attempts, strict=True) if not attempt.exception())
    assert contents(tmp_path).keys() == {".find-hf.json", "config.json", winner}


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.EROFS, "Read-only file system", "x"), "Read-only file system: x"),
        (MemoryError(), "Out of memory"),
    ],
)
def test_a_failing_machine_gives_a_message_and_keeps_the_old_model(cli, tmp_path, monkeypatch, error, message):
    before = contents(save_tiny_model(tmp_path))

    def fail(*args, **kwargs):
        raise error

    monkeypatch.setattr(FindForImageClassification, "save_pretrained", fail)
    done = cli("find-hf", "export", tmp_path, "--output", tmp_path, "--overwrite")
    assert done.code == 2 and message in done.err and "Traceback" not in done.err and contents(tmp_path) == before


@pytest.mark.parametrize("format", ["transformers", "openvino"])
def test_a_disk_that_fills_gives_a_message_and_leaves_nothing(cli, tiny_model, tmp_path, format):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, limits[1]))
    try:
        done = cli("find-hf", "export", tiny_model, "--format", format, "--output", tmp_path / "new")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert done.code == 2 and done.err.startswith("Error: ") and not (tmp_path / "new").exists()


@pytest.fixture
def recorded(tiny_model, tmp_path):
    """As release 0.2.0 saved it, with nothing to tie the records to the weights."""
    folder = shutil.copytree(tiny_model, tmp_path / "recorded")
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | RECORDS))
    return folder


def test_fine_tuning_drops_the_records_and_saving_keeps_them(recorded, tmp_path):
    model, processor = AutoModelForImageClassification.from_pretrained(recorded), tiny_find()[1]
    for part in (model, processor):
        part.save_pretrained(tmp_path / "copy")
    assert resolve_model(recorded).records == resolve_model(tmp_path / "copy").records == RECORDS

    rows = [{"pixel_values": torch.randn(3, 32, 32), "labels": label} for label in (0, 1)]
    arguments = TrainingArguments(tmp_path / "tuned", max_steps=1, use_cpu=True, report_to=[], save_strategy="no")
    trainer = Trainer(model, arguments, train_dataset=rows, processing_class=processor)
    trainer.train()
    trainer.save_model()
    shutil.copy(tmp_path / "tuned/model.safetensors", tmp_path / "copy")
    for name in ("tuned", "copy"):
        assert resolve_model(tmp_path / name).records == dict.fromkeys(RECORDS)
        assert Detector.load(tmp_path / name).assess(picture()).probability is None

    model.config.provenance = {"data": "theirs"}
    model.save_pretrained(tmp_path / "tuned")
    assert resolve_model(tmp_path / "tuned").records == {"calibration": None, "provenance": {"data": "theirs"}}


def test_another_persons_model_loses_its_false_alarm_rate_too(tmp_path):
    model, processor = stock_vit("real", "fake")
    move_operating_point(model, Detector.of(model, processor).generated, 1.0, false_alarms=0.01)
    export_model(model, processor, tmp_path, "transformers")
    model, _ = load_model(tmp_path)
    assert model.config.calibration == {"false_alarms": 0.01}
    model.classifier.weight.data += 0.01
    model.save_pretrained(tmp_path)
    assert load_model(tmp_path)[0].config.calibration is None


def test_the_card_and_the_licence_go_with_the_weights(cli, recorded, tmp_path, hub):
    (recorded / "LICENSE").write_text("terms")
    (recorded / "README.md").write_text("---\nlicense: cc-by-nc-sa-4.0\n---\nFlags 1%.")
    assert cli("find-hf", "export", recorded, "--output", tmp_path / "same").code == 0
    client = HfApi(token=TOKEN)
    client.upload_folder(repo_id=client.create_repo("user/mine").repo_id, folder_path=tmp_path / "same")
    assert cli("find-hf", "export", "user/mine", "--output", tmp_path / "back").code == 0
    assert all(contents(tmp_path / "back")[name] == contents(recorded)[name] for name in ("LICENSE", "README.md"))

    model, processor = load_model(recorded)
    move_operating_point(model, Detector.load(recorded).generated, 1.0)
    export_model(model, processor, tmp_path / "new", "transformers", source=resolve_model(recorded), change="moved")
    card = (tmp_path / "new/README.md").read_text()
    assert "license: cc-by-nc-sa-4.0" in card and "1%" not in card and (tmp_path / "new/LICENSE").exists()
    assert resolve_model(tmp_path / "new").records["provenance"] == RECORDS["provenance"]


def test_a_head_goes_through_the_pipeline_with_no_export_and_no_prompt(recorded, tmp_path, monkeypatch):
    from find_hf.storage import head_format

    model, processor = load_model(recorded)
    monkeypatch.setattr(head_format, "_on_pretrained_backbone", lambda config: load_model(recorded)[0])
    model.config.backbone_source = {"repo": "owner/backbone"}
    export_model(model, processor, tmp_path / "head", "head")
    prompts = []
    monkeypatch.setattr("builtins.input", lambda text: prompts.append(text) or "n")
    ranked = pipeline("image-classification", model=pretrained(tmp_path / "head"), device="cpu")(picture())
    expected = Detector.load(recorded, precision="fp32").score(picture())
    assert {row["label"]: row["score"] for row in ranked}["generated"] == pytest.approx(expected, abs=1e-4)
    assert not prompts and resolve_model(pretrained(tmp_path / "head")).records == RECORDS
