import csv
import io
import itertools
import os

import pytest
import torch
from helpers import json_lines, picture, python, stock_vit, tiny_find
from PIL import Image

from find_hf import Detector
from find_hf.errors import ImageError, UsageError
from find_hf.images import encode
from find_hf.scoring.devices import pick_precision

PNG = encode(picture(), "PNG")


@pytest.fixture
def detect(cli, tiny_model):
    return lambda *arguments: cli("find-hf", "detect", "--model", tiny_model, "--precision=fp32", *arguments)


def test_a_folder_as_people_keep_it(detect, tmp_path):
    scored = [
        "A.PNG",
        "b.JPEG",
        "no extension",
        "sub/[1] é 图.jpg",
        "sub/new\nline.png",
        os.fsdecode(b"sub/\xff.png"),
        "z.txt",
    ]
    (tmp_path / "sub").mkdir()
    for name in [*scored, "._A.PNG", "Thumbs.db"]:
        (tmp_path / name).write_bytes(PNG)
    (tmp_path / "notes.txt").write_text("not a picture")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.png")
    done = detect(tmp_path, "--format=jsonl")
    rows = json_lines(done.out)
    assert done.code == 0 and [row["path"] for row in rows] == [str(tmp_path / name) for name in scored]
    assert [row["score"] for row in rows] == pytest.approx([rows[0]["score"]] * len(scored), abs=1e-6)
    assert {row["label"] for row in rows} == {"generated" if rows[0]["score"] > 0.5 else "real"}
    assert len(detect(tmp_path / "Thumbs.db", tmp_path).out.splitlines()) == 1 + len(scored)


def test_damaged_files_get_error_rows_and_the_run_goes_on(detect, tmp_path):
    for name, data in {"a.png": b"", "b.jpg": encode(picture(), "JPEG")[:-90], "c.png": PNG}.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "d.png").symlink_to(tmp_path / "gone")
    done = detect(tmp_path, "--format=jsonl", "--batch-size=2")
    failed, scored = ["path", "error"], ["path", "score", "label", "basis"]
    assert done.code == 1 and [list(row) for row in json_lines(done.out)] == [failed, failed, scored, failed]


def test_file_names_stay_text_in_csv(detect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.png", "+a.png", "@b.png", "-c.png", "\td.png", " =e.png", 'f,"g";=1\r\n.png']
    for name in names:
        (tmp_path / name).write_bytes(PNG)
    rows = list(csv.DictReader(io.StringIO(detect("--format=csv", "--", *names).out, newline="")))
    assert [row["path"] for row in rows] == [f"./{name}" for name in names[:-1]] + names[-1:]
    assert all(0 < float(row["score"]) < 1 for row in rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.png"], "no such file"),
        (["empty"], "no images"),
        (["a.png", "--model", "./nowhere"], "no model folder"),
        (["a.png", "--model", "nobody/nothing"], "cannot be fetched"),
        (["a.png", "--model", "empty"], "no config.json"),
        (["a.png", "--device", "cuda:99"], "no device"),
        (["a.png", "--format", "xml"], "xml"),
    ],
)
def test_wrong_calls_exit_with_two(detect, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.png").write_bytes(PNG)
    done = detect(*arguments)
    assert (done.code, done.out) == (2, "") and message in done.err


def test_scores_stream_from_an_endless_source():
    taken = itertools.count()
    scores = Detector.of(*tiny_find(), batch_size=4, device="cpu").score_many(PNG for _ in taken)
    assert len(list(itertools.islice(scores, 10))) == 10 and next(taken) <= 16


def test_bf16_stays_close_to_fp32_and_is_not_rounded():
    images = [picture(seed) for seed in range(8)]
    fp32, bf16 = (list(Detector.of(*tiny_find(), precision=name).score_many(images)) for name in ("fp32", "bf16"))
    assert bf16 == pytest.approx(fp32, abs=0.03) and bf16 != fp32
    assert not torch.equal(torch.tensor(bf16), torch.tensor(bf16).bfloat16().float())


@pytest.mark.parametrize(("native", "expected"), [(True, "bf16"), (False, "fp32")])
def test_auto_takes_bf16_only_where_the_processor_has_it(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert pick_precision("auto", torch.device("cpu")) == expected


def test_other_classifiers_are_read_by_label_name():
    def score(*labels, **options):
        return Detector.of(*stock_vit(*labels), precision="fp32", **options).score(PNG)

    assert score("human", "artificial") == pytest.approx(1 - score("Fake", "Real")) != pytest.approx(0.5, abs=0.01)
    assert score("a", "b", generated_label="b") == score("human", "artificial")
    with pytest.raises(UsageError, match="'LABEL_0', 'LABEL_1'"):
        score("LABEL_0", "LABEL_1")
    with pytest.raises(ImageError, match="too thin"):
        Detector.of(*stock_vit("real", "fake")).score(Image.new("RGB", (9000, 2)))


def test_help_answers_without_torch():
    done = python("-X", "importtime", "-m", "find_hf", "detect", "--help")
    assert "--model" in done.stdout and "typer" in done.stderr and " torch" not in done.stderr
