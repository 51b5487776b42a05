"""The OpenVINO path, its cache, and the exports for other runtimes."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import json_lines, picture, python, save_tiny_model

from find_hf import Detector
from find_hf.errors import ConversionError, UsageError
from find_hf.scoring.runtimes import conversion
from find_hf.storage import cache
from find_hf.storage.loading import load_model
from find_hf.storage.openvino_core import core

IMAGES = [picture(seed, (56 + 9 * seed, 40 + 5 * seed)) for seed in range(9)]


def scores(model, images=IMAGES, **options):
    return list(Detector.load(model, device="cpu", **{"precision": "fp32", **options}).score_many(images))


@pytest.fixture(params=["tiny_model", "stack_model"])
def model(request):
    return request.getfixturevalue(request.param)


def test_openvino_equals_torch_and_the_plain_model(model):
    network, processor = load_model(model)
    expected = network(**processor(IMAGES, return_tensors="pt")).logits.softmax(-1)[:, 1].tolist()
    assert np.ptp(expected) > 0.01
    for runtime in ("torch", "openvino"):
        assert scores(model, runtime=runtime) == pytest.approx(expected, abs=1e-4)
    assert scores(model, runtime="openvino", precision="auto") == pytest.approx(expected, abs=0.05)


def test_the_cache_follows_the_weights_mends_itself_and_stays_small(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "HF_ASSETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(cache, "KEPT", 1)
    converted, convert = [], conversion.convert
    monkeypatch.setattr(conversion, "convert", lambda *args, **kw: converted.append(convert(*args, **kw)))
    folder = save_tiny_model(tmp_path / "model")
    first = scores(folder, runtime="openvino")
    assert scores(shutil.copytree(folder, tmp_path / "copy"), runtime="openvino") == first and len(converted) == 1

    next(tmp_path.rglob("graph.bin")).write_bytes(b"cut off")
    assert scores(folder, runtime="openvino") == first and len(converted) == 2

    save_tiny_model(folder, seed=1)
    assert scores(folder, runtime="openvino") == pytest.approx(scores(folder), abs=1e-4) != first
    assert len(list(tmp_path.rglob("graph.bin"))) == 1


def test_a_conversion_that_another_process_has_just_finished_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "HF_ASSETS_CACHE", tmp_path / "cache")
    folder = save_tiny_model(tmp_path / "model")
    first = scores(folder, runtime="openvino")
    entry = next(tmp_path.rglob("graph.bin")).parent
    (entry / "theirs").touch()
    aside = entry.rename(tmp_path / "aside")
    monkeypatch.setattr("find_hf.scoring.runtimes.converted_files.logger.info", lambda *_: aside.rename(entry))
    assert scores(folder, runtime="openvino") == first and (entry / "theirs").exists()


def test_auto_falls_back_to_torch_where_the_cache_cannot_be_written(tiny_model, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "HF_ASSETS_CACHE", tmp_path / "file")
    monkeypatch.setattr("find_hf.scoring.runtimes._WORTH_COMPILING_BYTES", 0)
    assert Detector.load(tiny_model, device="cpu").runtime.name == "torch"
    with pytest.raises(ConversionError, match="Cannot write"):
        Detector.load(tiny_model, precision="int8")
    with pytest.raises(UsageError, match="int8 needs"):
        Detector.load(tiny_model, precision="int8", runtime="torch")


WATCHED = """
import os, sys
from find_hf.cli import app

sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
app(sys.argv[1:], standalone_mode=False)
print(*(name for name in ("openvino_telemetry", "torch") if sys.modules.get(name)), file=sys.stderr)
"""


def test_no_telemetry_and_no_torch_on_a_second_run(tmp_path):
    picture().save(tmp_path / "a.png")
    model = save_tiny_model(tmp_path / "model", seed=7)
    call = ["-c", WATCHED, "detect", tmp_path / "a.png", "--model", model, "--format=jsonl", "--device=cpu"]
    first, second = (python(*call, "--precision=int8") for _ in range(2))
    assert len(json_lines(first.stdout)) == 1 and first.stdout == second.stdout
    assert [done.stderr.splitlines()[-1] for done in (first, second)] == ["torch", ""]


INTERRUPTED = """
import gc, signal, sys
from find_hf import Detector

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it as ignored.
detectors = [Detector.load(sys.argv[1], runtime="openvino", precision=precision) for precision in ("fp32", "int8")]
while detectors:
    del detectors[0]
    gc.collect()
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_signals_are_handled_after_detectors_are_freed_in_the_order_they_were_loaded(tmp_path):
    assert python("-c", INTERRUPTED, save_tiny_model(tmp_path, seed=8)).stdout == "interrupted\n"


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_exports_equal_torch_at_any_batch_size(cli, model, format, tmp_path):
    done = cli("find-hf", "export", model, "--format", format, "--output", tmp_path)
    assert (done.code, done.out) == (0, f"{tmp_path}\n")
    network, processor = load_model(model)
    described = json.loads((tmp_path / "preprocessing.json").read_text())
    for count in (1, 5):
        inputs = {"pixel_values": processor(IMAGES[:count], return_tensors="np").pixel_values}
        if format == "onnx":
            import onnxruntime

            (logits,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["logits"], inputs)
        else:
            exact = {"INFERENCE_PRECISION_HINT": "f32"}
            logits = core.compile_model(tmp_path / "model.xml", "CPU", exact)(inputs)["logits"]
        expected = network(torch.from_numpy(inputs["pixel_values"])).logits.detach().numpy()
        np.testing.assert_allclose(logits, expected, atol=1e-4)
        assert described["input"]["shape"] == ["batch", *inputs["pixel_values"].shape[1:]]
    assert not any(b"site-packages" in path.read_bytes() for path in tmp_path.iterdir())
    assert cli("find-hf", "export", model, "--format", format, "--output", model, "--overwrite").code == 2
