"""Every test talks to a Hub on loopback and has empty caches. Only `real_hub` tests download models."""

import json
import os
import shutil
import tempfile

import pytest
from hypothesis import settings
from loopback_hub import LoopbackHub

# Before the Hugging Face libraries are imported, since they read these once. Parallel workers inherit the first value.
OUTSIDE = json.loads(
    os.environ.setdefault(
        "FIND_HF_TESTS_OUTSIDE", json.dumps({k: v for k, v in os.environ.items() if k.startswith("HF_")})
    )
)
HUB = LoopbackHub()
HOME = tempfile.mkdtemp(prefix="find-hf-tests-")
for name in OUTSIDE:
    os.environ.pop(name, None)
if not os.environ.get("FIND_HF_TEST_GPU"):  # All but test_gpu.py compare with what a CPU gives, often bit for bit.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.update(
    HF_ENDPOINT=HUB.url, HF_HOME=HOME, HF_HUB_DISABLE_XET="1", HF_HUB_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1"
)

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


@pytest.fixture
def hub():
    HUB.reset()
    shutil.rmtree(os.path.join(HOME, "hub"), ignore_errors=True)
    return HUB


@pytest.fixture(scope="session")
def real_hub():
    """The environment for a process that downloads real weights."""
    return {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | OUTSIDE


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from helpers import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def stack_model(tmp_path_factory):
    """Like the default detector: several native crops, and a head on the backbone's insides."""
    from helpers import save_tiny_model

    options = {"feature_blocks": [1, 2], "native_crop": True, "crops": 4}
    return save_tiny_model(tmp_path_factory.mktemp("models") / "stack", **options)


@pytest.fixture
def page():
    """A Chromium page. `page.events` lists its requests, dialogs and errors."""
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            timeout=0,
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page = browser.new_page()
        page.set_default_timeout(600_000)  # A busy machine can take longer than the usual half minute.
        expect.set_options(timeout=600_000)
        page.events = []
        for event in ("request", "dialog", "pageerror", "console"):
            page.on(event, lambda _, event=event: page.events.append(event))
        yield page


@pytest.fixture(scope="session")
def genimage(tmp_path_factory):
    """Two subsets in GenImage's layout, and one with `val` alone."""
    from helpers import write_classes

    root = tmp_path_factory.mktemp("data") / "mini"
    for seed, subset in enumerate(["stable_diffusion_v_1_4/imagenet_ai_0419_sdv4", "ldm"]):
        write_classes(root / subset / "train", 8, 8, seed=seed)
        write_classes(root / subset / "val", 6, 5, seed=seed + 10)
    write_classes(root / "BigGAN/val", 3, 3, seed=20, fake_size=24)
    return root


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process: `cli("find-hf", ...)` gives its `code`, `out` and `err`."""
    import importlib
    from types import SimpleNamespace

    def run(command, *arguments):
        module = importlib.import_module({"find-hf": "find_hf.cli", "find-bench": "find_benchmark.cli"}[command])
        monkeypatch.setattr("sys.argv", [command, *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            module.main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def pixel_model(tmp_path_factory):
    from tiny_diffusion import save_pixel_model

    return save_pixel_model(tmp_path_factory.mktemp("diffusion") / "pixels")


@pytest.fixture(scope="session")
def latent_model(tmp_path_factory):
    from tiny_diffusion import save_stable_diffusion

    return save_stable_diffusion(tmp_path_factory.mktemp("diffusion") / "latents")
