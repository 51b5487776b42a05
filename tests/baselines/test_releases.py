"""`released:NAME`, against a loopback GitHub and Hub, and the list of rivals."""

import hashlib
import io
import re
import subprocess
from dataclasses import replace

import find_baselines
import pytest
import released_weights as authors
import torch
from helpers import picture
from safetensors.torch import save

from find_hf import Detector
from find_hf.methods import get_method, method_names
from find_hf.storage import cache, releases


@pytest.fixture
def publish(hub, tmp_path, monkeypatch):
    """Makes a method's first release stand for other bytes."""
    monkeypatch.setattr(releases, "SERVER", hub.url)
    monkeypatch.setattr(cache, "HF_ASSETS_CACHE", tmp_path / "assets")

    def run(method, digest):
        known = get_method(method).releases
        monkeypatch.setattr(getattr(find_baselines, method), "_RELEASES", own := [replace(known[0], digest=digest)])
        monkeypatch.setattr(getattr(find_baselines, method), "METHOD", replace(get_method(method), releases=own))
        return own[0]

    return run


@pytest.fixture
def npr(publish, hub):
    torch.save(authors.npr(), file := io.BytesIO())
    blob = subprocess.check_output(["git", "hash-object", "--stdin"], input=file.getvalue()).decode().strip()
    release = publish("npr", blob)
    hub.plain_files = {f"/{release.repo}/{release.commit}/NPR.pth": file.getvalue()}


def test_a_release_is_fetched_once_and_only_when_it_is_needed(npr, cli, hub, genimage, tmp_path):
    run = ["run", "--data", genimage, "--output", tmp_path / "board", "--model=released:npr", "--track=raw"]
    assert "NPR-DeepfakeDetection (size unknown)" in cli("find-bench", *run, "--dry-run").out and not hub.requests
    done = cli("find-bench", *run, "--test-on=biggan")
    assert done.code == 0 and "| released:npr | ProGAN and LSUN: car, cat, chair, horse: progan |" in done.out
    margin = Detector.load("released:npr", precision="fp32").assess(picture(0, (531, 517))).margin
    assert margin == pytest.approx(0.0899, abs=1e-4) and len(hub.requests) == 1


def test_other_bytes_are_never_unpickled(npr, cli, hub, tmp_path, monkeypatch):
    hub.plain_files = {path: data + b" " for path, data in hub.plain_files.items()}
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("It was unpickled."))
    picture().save(tmp_path / "a.png")
    for message in ("does not have the expected hash", "Cannot fetch NPR.pth"):
        done = cli("find-hf", "detect", tmp_path / "a.png", "--model=released:npr")
        assert done.code == 2 and message in done.err and not list(tmp_path.glob("assets/*/released/*"))
        hub.plain_files = {}


def test_community_forensics_comes_from_the_hub(publish, hub):
    weights = save(authors.commfor(224))
    release = publish("commfor", hashlib.sha256(weights).hexdigest())
    hub.add("model", release.repo, {release.path: weights}, sha=release.commit)
    detector = Detector.load("released:commfor", precision="fp32")
    assert detector.assess(picture(0, (531, 517))).margin == pytest.approx(-2.8356, abs=1e-3)
    assert detector.stored.records["provenance"]["converted_from"]["data"].startswith("Community Forensics")


def test_a_mistyped_release_stops_the_run_before_any_work(cli, genimage, tiny_model, tmp_path):
    done = cli("find-bench", "run", "--data", genimage, "--output", tmp_path, "--model", tiny_model, "released:univ")
    assert done.code == 2 and "Choose from: commfor, " in done.err and not list(tmp_path.rglob("*.jsonl"))


def test_every_baseline_is_listed_with_its_paper(cli):
    listed, entries = (cli("find-bench", "rivals", *options).out for options in ([], ["--bibtex"]))
    assert re.findall(r"^@inproceedings\{(\w+),$", entries, re.MULTILINE) == sorted({*method_names()} - {"find"})
    assert "--" not in entries and entries.count("{") == entries.count("}")
    assert "UniversalFakeDetect, licence: MIT\n--model released:univfd, trained on ProGAN" in listed
