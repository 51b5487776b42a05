"""The exported service, run where only its requirements can be imported."""

import json
import os
import re
import shutil
import sysconfig
import tomllib
import venv
from contextlib import contextmanager
from importlib.metadata import distribution, version
from pathlib import Path

import pytest
from cascades import cascade
from clips import animation, grid, video
from helpers import picture, saved, stock_vit
from packaging.requirements import Requirement
from serving import call, started
from signing import action, sign

from find_hf import Detector
from find_hf.errors import ConversionError, UsageError
from find_hf.images import encode
from find_hf.methods import get_method
from find_hf.scoring.rows import fields
from find_hf.scoring.runtimes import compiled, precisions
from find_hf.serving.export import requirements
from find_hf.storage.figures import Figures, write_figures
from find_hf.storage.locating import StoredModel, resolve_model
from find_hf.storage.ownership import write_list

ROOT = Path(__file__).parents[2]
PLAIN = encode(picture(), "PNG")
SIGNED = sign(encode(picture(), "JPEG"), [action("created", "trainedAlgorithmicMedia")])
GRADIO_README = "---\ntitle: Mine\nsdk: gradio\nsdk_version: 6.34.0\napp_file: app.py\n---\n\nMy words.\n"


@pytest.fixture
def export(cli, tmp_path):
    def run(model, *options, output=tmp_path / "service", format="service"):
        return cli("find-hf", "export", model, "--format", format, "--output", output, *options)

    return run


def needs(folder):
    return [Requirement(line) for line in (folder / "requirements.txt").read_text().splitlines()]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def deployed(folder, tmp_path, hub):
    """Moved elsewhere, in an environment of links to the packages that it requires. It must write nothing."""
    moved, environment, home = folder.rename(tmp_path / "moved"), tmp_path / "venv", tmp_path / "home"
    venv.create(environment, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    links = {}
    for package in (distribution(one.name) for one in needs(moved) if not one.marker or one.marker.evaluate()):
        links |= {file.parts[0]: package.locate_file(file.parts[0]) for file in package.files}
    for name in links.keys() - {"..", "__pycache__"}:
        (site / name).symlink_to(links[name])
    before = contents(moved)
    env = {"PORT": "0", "HOME": str(home), "HF_ENDPOINT": hub.url, "FIND_HF_PRECISION": "fp32", "OMP_NUM_THREADS": "1"}
    with started(environment / "bin/python", moved / "app.py", env=env) as app:
        yield app.url
    assert {path: data for path, data in contents(moved).items() if path.suffix != ".pyc"} == before
    assert hub.requests == []


def assert_same_rows(url, model, files, **options):
    detector = Detector.load(model, precision="fp32", **options)
    for file in files:
        row, expected = call(url, "/detect", file).row, fields(detector.assess(file))
        assert row.pop("model") == model.name and len(row.pop("model_sha256")) == 64
        for one in (expected, *expected.get("parts", [])):
            one["score"] = pytest.approx(one["score"], abs=1e-4)
        assert row == expected


def test_it_gives_detects_rows_without_pytorch(export, tmp_path, hub):
    model, folder = saved(tmp_path / "mine", *cascade()), tmp_path / "service"
    write_figures(Figures("a drawn test", 10, 1, 10, 2), model)
    (model / "LICENSE").write_text("Mine.")
    assert export(model).code == 0
    assert {"torch", "transformers", "huggingface-hub"}.isdisjoint(one.name for one in needs(folder))
    assert all(str(one.specifier) == f"=={version(one.name)}" for one in needs(folder) if not one.marker)
    files = contents(folder)
    assert {"model/LICENSE", "find_hf/LICENSE", "find_hf/NOTICE"} <= {*map(str, files)}
    assert {"cli", "training", "data", "shipped", "export"}.isdisjoint(part for path in files for part in path.parts)
    assert [path for path, data in files.items() if bytes(tmp_path.parent) in data or bytes(ROOT) + b"/" in data] == []
    port = re.search(r"sdk: docker\napp_port: (\d+)", (folder / "README.md").read_text())[1]
    assert re.search(rf"^USER 1000\n.* PORT={port}$", (folder / "Dockerfile").read_text(), re.MULTILINE)

    with deployed(folder, tmp_path, hub) as url:
        frames = [picture(seed, (200, 160)) for seed in range(4)]
        several = [video(frames), animation(frames), encode(grid(frames)[0], "PNG")]
        assert_same_rows(url, model, [PLAIN, SIGNED, encode(picture(), "HEIF"), *several])
        assert all(len(call(url, "/detect?pictures=true", file).row["parts"]) > 1 for file in several)
        row = call(url, "/detect?pictures=true", PLAIN).row
        assert row["pictures"] and row["model_sha256"] == resolve_model(model).sha256
        assert "a drawn test" in call(url, "/").text and not (tmp_path / "home").exists()


def test_it_suits_another_processor_and_notices_damage(export, cli, tmp_path, monkeypatch):
    model, folder = saved(tmp_path / "mine", *cascade()), tmp_path / "service/model"
    for module in ("scoring.runtimes.precisions", "serving.export.model"):
        monkeypatch.setattr(f"find_hf.{module}.suits_int8", lambda _: True)
    monkeypatch.setattr(precisions, "has_bf16", lambda: False)
    assert export(model).code == 0
    exported = StoredModel("mine", folder, True)
    for x86, precision in ((False, "fp32"), (True, "int8")):
        monkeypatch.setattr(precisions, "is_x86", lambda x86=x86: x86)
        detector = Detector.load(exported)
        assert detector.runtime.precision == precision
        assert detector.score(PLAIN) == Detector.load(model, runtime="openvino").score(PLAIN)

    def fail(*_, **__):
        raise ConversionError("It gives other scores.")

    monkeypatch.setattr(compiled.OpenVinoRuntime, "_check", fail)
    assert Detector.load(exported).runtime.precision == "fp32"
    assert "converted for its service" in cli("find-hf", "export", folder, "--output", tmp_path / "again").err
    weights = folder / "float.graph.bin"
    weights.write_bytes(weights.read_bytes()[::-1])
    with pytest.raises(UsageError, match="damaged"):
        Detector.load(exported)


def test_another_classifier_gets_pytorch(export, tmp_path, hub):
    model = saved(tmp_path / "theirs", *stock_vit("photo", "cg"))
    assert export(model).code == 2 and not (tmp_path / "service").exists()
    assert export(model, "--generated-label=cg", format="space").code == 0
    with deployed(tmp_path / "service", tmp_path, hub) as url:
        assert_same_rows(url, model, [PLAIN], generated_label="cg")


def test_a_baseline_takes_its_code_along(export, tmp_path, tiny_model):
    method, folder = get_method("npr"), tmp_path / "service"
    assert export(saved(tmp_path / "npr", *method.build(method.options()))).code == 0
    assert "import find_baselines.npr" in (folder / "app.py").read_text()
    assert (folder / "find_baselines/npr.py").exists() and not (folder / "find_hf/shipped").exists()
    names = {one.name for one in needs(folder)}
    assert {"torch", "diffusers", "fastapi"} <= names and "find-hf" not in names
    assert export(tiny_model, "--overwrite").code == 0
    assert not {"find_baselines", "model.safetensors"} & {path.name for path in folder.rglob("*")}


def test_overwriting_keeps_the_users_files_and_moves_a_gradio_space_to_docker(export, tiny_model, tmp_path):
    space = tmp_path / "service"
    shutil.copytree(tiny_model, space / "model")
    (space / "model/handler.py").touch()
    write_list(space / "model", list((space / "model").iterdir()))
    for name in (".find-hf-space", "app.py", "requirements.txt", "notes.txt", "Dockerfile", "find_hf/old.py"):
        (space / name).parent.mkdir(exist_ok=True)
        (space / name).touch()
    (space / "README.md").write_text(GRADIO_README)
    before = contents(space)
    assert "--overwrite" in export(tiny_model).err and "in the way" in export(tiny_model, "--overwrite").err
    assert export(tiny_model, "--overwrite", output=tmp_path).code == 2 and contents(space) == before
    (space / "Dockerfile").unlink()
    assert "replace the model" in export(space / "model", "--overwrite").err

    for _ in range(2):
        assert export(tiny_model, "--overwrite", format="space").code == 0
        assert (space / "README.md").read_text() == "---\ntitle: Mine\nsdk: docker\napp_port: 8000\n---\n\nMy words.\n"
    names = {path.name for path in contents(space)}
    assert "notes.txt" in names and not names & {"old.py", "handler.py", "model.safetensors"}


def test_overwriting_a_model_of_release_0_5_0_removes_its_handler(export, tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "service")
    for name in ("handler.py", "requirements.txt"):
        (folder / name).touch()
    (folder / ".find-hf.json").write_text(json.dumps({"format_version": 1, "files": dict.fromkeys(os.listdir(folder))}))
    assert export(tiny_model, "--overwrite", format="transformers").code == 0
    assert {"handler.py", "requirements.txt"}.isdisjoint(os.listdir(folder)) and Detector.load(folder).score(PLAIN)


def test_requirements_are_for_linux_wherever_they_are_written(monkeypatch):
    installed = {
        "server": [
            "paint; os_name == 'nt'",
            "driver>=2; sys_platform == 'linux'",
            "codec[fast]",
            "ci; extra == 'x'",
        ],
        "codec": ["simd; extra == 'fast' and platform_machine == 'x86_64'", "server"],
        "paint": [],
        "simd": [],
    }
    monkeypatch.setattr(requirements, "_SERVICE", ["server"])
    monkeypatch.setattr(requirements, "requires", installed.get)
    monkeypatch.setattr(requirements, "version", lambda name: "1.0+cpu" if name in installed else version(name))
    lines = requirements.pinned_requirements([], True).splitlines()
    assert lines == ["codec==1.0", "driver>=2", "server==1.0", "simd==1.0; platform_machine == 'x86_64'"]


def test_installing_find_hf_installs_what_is_pinned():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {Requirement(one).name for one in requirements._SERVICE} <= {Requirement(one).name for one in declared}
