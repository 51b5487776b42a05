"""`Detector` in other people's programs, on other people's models, and on hardware that it must not misuse."""

import json
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from helpers import picture, python, save_tiny_model, stock_vit, tiny_find
from hypothesis import given, strategies as st

from find_hf import Detector
from find_hf.errors import ScoringError, UsageError
from find_hf.images import encode
from find_hf.scoring.assessment import from_pixels
from find_hf.scoring.calibration import move_operating_point
from find_hf.scoring.classes import generated_classes
from find_hf.scoring.devices import pick_device
from find_hf.scoring.processes import Processes
from find_hf.storage import cache
from find_hf.storage.openvino_core import ov

IMAGES = [picture(seed) for seed in range(4)]


def open_vino(model, precision="fp32"):
    return Detector.load(model, runtime="openvino", precision=precision)


def test_a_few_zeroed_bytes_in_the_cache_change_no_score(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "HF_ASSETS_CACHE", tmp_path)
    expected = open_vino(tiny_model).score(IMAGES[0])
    with next(tmp_path.rglob("graph.bin")).open("r+b") as file:
        file.seek(4000)
        file.write(bytes(64))
    assert open_vino(tiny_model).score(IMAGES[0]) == expected


def test_the_first_inference_runs_alone(tiny_model, monkeypatch):
    runtime, events = open_vino(tiny_model).runtime, []
    create = runtime._side_by_side.graph.create_infer_request

    def infer(inputs):
        events.append("start")
        time.sleep(0.05)
        events.append("end")
        return create().infer(inputs)

    monkeypatch.setattr("find_hf.storage.openvino_core._has_inferred", threading.Event())
    runtime._side_by_side.pool = ThreadPoolExecutor(2)
    runtime._side_by_side.graph = SimpleNamespace(create_infer_request=lambda: SimpleNamespace(infer=infer))
    runtime.submit([runtime.to_inputs(image) for image in IMAGES])()
    assert events[:2] == ["start", "end"]


def test_fp32_is_exact_and_bf16_is_named_only_where_it_is_used(tiny_model, monkeypatch):
    assert "ACCURACY" in str(open_vino(tiny_model).runtime._side_by_side.graph.get_property("EXECUTION_MODE_HINT"))
    advertised = {"OPTIMIZATION_CAPABILITIES": ["FP32", "BF16"], "INFERENCE_PRECISION_HINT": ov.Type.f32}
    monkeypatch.setattr(ov.Core, "get_property", lambda self, device, name: advertised[name])
    assert open_vino(tiny_model, "auto").runtime.precision == "fp32"


MAPPED = """
import os, signal, sys
os.register_at_fork(after_in_child=lambda: signal.alarm(120))  # A child that hangs must not outlive the test.
os.environ["OMP_NUM_THREADS"] = "2"
import datasets, torch
from find_hf import Detector

rows = datasets.Dataset.from_dict({"path": sys.argv[2:]})
for runtime in ("openvino", "torch"):
    detector = Detector.load(sys.argv[1], runtime=runtime, precision="fp32", device="cpu", batch_size=1)
    expected = list(detector.score_many(rows["path"]))
    torch.ones(10**6).exp()
    mapped = rows.map(lambda row: {"score": detector.score(row["path"])}, num_proc=2)["score"]
    assert max(abs(a - b) for a, b in zip(mapped, expected)) < 1e-5
    if os.fork() == 0:
        os._exit(abs(detector.score(rows["path"][0]) - expected[0]) > 1e-5)
    assert os.wait()[1] == 0
"""


def test_a_detector_that_has_scored_works_in_other_processes(tiny_model, tmp_path):
    for index, image in enumerate(IMAGES):
        image.save(tmp_path / f"{index}.png")
    python("-c", MAPPED, tiny_model, *tmp_path.iterdir())


FORKED = """
import gc, os, signal, sys
os.register_at_fork(after_in_child=lambda: signal.alarm(120))
os.environ["OMP_NUM_THREADS"] = "2"
from find_hf import Detector

detector = Detector.load(sys.argv[1], runtime="openvino", precision="fp32")
list(detector.score_many(sys.argv[2:]))
for _ in ("with the detector", "without it"):
    if os.fork() == 0:
        sys.exit()
    assert os.wait()[1] == 0
    detector = None
    gc.collect()
"""


def test_a_forked_child_ends_cleanly(tiny_model, tmp_path):
    IMAGES[0].save(tmp_path / "a.png")
    python("-c", FORKED, tiny_model, *[tmp_path / "a.png"] * 8)


AFTER_A_FREED_ONE = """
import gc, os, signal, sys
os.register_at_fork(after_in_child=lambda: signal.alarm(60))
from find_hf import Detector

def score():
    return Detector.load(sys.argv[1], runtime="openvino", precision=sys.argv[3]).score(sys.argv[2])

expected = score()
gc.collect()
if os.fork() == 0:
    os._exit(score() != expected)
assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_forked_child_does_not_wait_for_the_threads_of_a_freed_detector(tiny_model, tmp_path, precision):
    IMAGES[0].save(tmp_path / "a.png")
    python("-c", AFTER_A_FREED_ONE, tiny_model, tmp_path / "a.png", precision)


def test_a_pickle_is_small_and_follows_the_weights(tmp_path):
    detector = Detector.load(save_tiny_model(tmp_path), precision="fp32")
    before, expected = pickle.dumps(detector), detector.score(IMAGES[0])
    assert len(before) < 5000 and pickle.loads(before).score(IMAGES[0]) == expected
    in_memory = pickle.dumps(Detector.of(*tiny_find(), precision="fp32"))
    assert pickle.loads(in_memory).score(IMAGES[0]) == pytest.approx(expected, abs=1e-6)
    assert pickle.dumps(Detector.load(save_tiny_model(tmp_path, seed=1), precision="fp32")) != before
    with pytest.raises(UsageError, match="changed"):
        pickle.loads(before)


def test_a_failing_model_is_not_the_files_fault(cli, tmp_path, monkeypatch):
    model, processor = tiny_find()
    model.head.bias.data[:] = torch.nan
    for part in (model, processor):
        part.save_pretrained(tmp_path / "model")
    IMAGES[0].save(tmp_path / "a.png")
    done = cli("find-hf", "detect", tmp_path / "a.png", "--model", tmp_path / "model", "--format=jsonl")
    assert (done.code, done.out) == (2, "") and "no finite score" in done.err
    detector = Detector.of(model, processor)
    with pytest.raises(ScoringError):
        list(detector.score_many(IMAGES))
    monkeypatch.setattr(detector.runtime, "to_inputs", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(detector.score_many(IMAGES))


@given(st.floats(-9, 9), st.floats(0.1, 3), st.floats(-3, 3))
def test_a_verdict_never_contradicts_its_probability(margin, slope, intercept):
    found = from_pixels(margin, {"slope": slope, "intercept": intercept, "prior": 0.5}, None)
    agree = (found.score > 0.5) == (found.probability > 0.5) or found.probability == 0.5
    assert found.label == (("generated" if found.score > 0.5 else "real") if agree else "uncertain")
    assert bool(found.reason) != agree


@pytest.mark.parametrize(
    ("labels", "stated", "expected"),
    [
        ("dalle real sd", "sd", [1, 0, 1]),
        ("dalle real sd", None, [1, 0, 1]),
        ("Real StyleGAN2 stable_diffusion Midjourney-v6", None, [0, 1, 1, 1]),
        ("a real b", "a, b", [1, 0, 1]),
        ("ai real painting", "ai,painting=real", [1, 0, 0]),
        ("a b c", "c", [0, 0, 1]),
        ("fake real", "real", [0, 1]),
        ("LABEL_0", None, [1]),
        ("real", None, [0]),
        ("a real b", "a", None),
        ("real organ", None, None),
        ("real not_generated", None, None),
        ("dalle sd", None, None),
        ("real fake", "sd", None),
        ("nsfw", None, None),
    ],
)
def test_labels_are_read_or_refused(labels, stated, expected):
    if expected is None:
        with pytest.raises(UsageError, match="labels"):
            generated_classes(labels.split(), stated)
    else:
        assert generated_classes(labels.split(), stated).tolist() == expected


@pytest.mark.parametrize("label", ["LABEL_0", "real"])
def test_one_logit_is_read_through_its_sigmoid(label):
    model, processor = stock_vit(label)
    chance = model.eval()(**processor(IMAGES[0], return_tensors="pt")).logits.sigmoid().item()
    detector = Detector.of(model, processor)
    found = detector.assess(IMAGES[0])
    assert found.score == pytest.approx(1 - chance if label == "real" else chance, abs=1e-5)
    assert detector.runtime.precision == "fp32"
    move_operating_point(model, detector.generated, found.margin)
    assert detector.score(IMAGES[0]) == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize("key", ["feature_extractor_type", "image_processor_type"])
def test_a_feature_extractor_of_old_loads(tmp_path, key):
    for part in stock_vit("real", "fake"):
        part.save_pretrained(tmp_path / "new")
    old = shutil.copytree(tmp_path / "new", tmp_path / "old")
    settings = {key: "ViTFeatureExtractor", "size": 32, "resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (old / "preprocessor_config.json").write_text(json.dumps(settings))
    assert Detector.load(old).score(IMAGES[0]) == Detector.load(tmp_path / "new").score(IMAGES[0])


def test_tf32_and_cudnns_attention_are_off_while_a_model_scores():
    def switches():
        return torch.backends.cudnn.allow_tf32, torch.backends.cuda.cudnn_sdp_enabled()

    detector, seen = Detector.of(*tiny_find(), precision="fp32"), []
    detector.runtime.model.register_forward_hook(lambda *_: seen.append(switches()))
    detector.score(IMAGES[0])
    assert seen == [(False, False)] and switches() == (True, True)


@pytest.mark.parametrize(
    ("kind", "capability", "built", "expected"),
    [
        ("cuda", (8, 9), "sm_75 sm_86 sm_90", "cuda"),
        ("cuda", (6, 1), "sm_75 sm_86 compute_120", "cpu"),
        ("cuda", (12, 0), "sm_75 sm_90", "cpu"),
        ("cuda", (12, 0), "sm_90a compute_90", "cuda"),
        ("mps", None, "", "cpu"),
    ],
)
def test_auto_takes_only_a_gpu_that_works(monkeypatch, kind, capability, built, expected):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device(kind))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    assert pick_device().type == expected


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_images_that_come_one_at_a_time_get_every_core_and_the_same_scores(tiny_model, precision, monkeypatch):
    monkeypatch.setattr("find_hf.scoring.runtimes.compiled.usable_cores", lambda: 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    detector = open_vino(tiny_model, precision)
    runtime, together = detector.runtime, list(detector.score_many(IMAGES))
    if runtime._side_by_side.streams < 2:
        pytest.skip("It needs two cores")
    assert runtime._one_by_one is None
    assert [detector.score(image) for image in IMAGES] == together
    assert runtime._choose(1) is runtime._one_by_one and runtime._choose(2) is runtime._side_by_side
    assert runtime._one_by_one.streams == 1 and runtime._one_by_one.graph.get_property("INFERENCE_NUM_THREADS") == 2


def test_with_many_cores_a_long_stream_is_decoded_in_processes(tiny_model, monkeypatch):
    detector, started, start = open_vino(tiny_model), [], Processes._start
    files = [encode(IMAGES[0], "PNG"), b"no image", IMAGES[1]] * 3
    expected = list(map(str, detector.score_many(files)))
    monkeypatch.setattr(Processes, "_start", lambda self: started.append(start(self)) or started[-1])
    monkeypatch.setattr("find_hf.scoring.detector._IMAGES_BEFORE_PROCESSES", 3)
    detector.decoders = 5
    assert list(map(str, detector.score_many(files[:3]))) == expected[:3] and not started
    assert list(map(str, detector.score_many(files))) == expected
    assert started and all(process.poll() is not None for process in started)
