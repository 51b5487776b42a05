"""`export --format space`: the demo as a Hugging Face Space. find-hf is on no package index, so its code goes along."""

import importlib.metadata
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from ...errors import UsageError
from ...scoring.classes import generated_classes
from ...storage.exporting import export_model
from ...storage.loading import load_model
from ...storage.locating import StoredModel

_MARK = ".find-hf-space"
_APP = '''\
"""Serves find-hf's demo page for the model in this folder."""

from pathlib import Path

{imports}from find_hf import Detector
from find_hf.serving.server import serve

detector = Detector.load(Path(__file__).parent / "model", generated_label={generated_label!r})
serve(detector, {name!r})
'''
_CARD = """\
---
title: Generated or real?
sdk: gradio
sdk_version: 6.34.0
python_version: "{0.major}.{0.minor}"
app_file: app.py
---

Drop or paste an image to see whether it looks generated, what the model examined, and what the file declares.
A verdict is evidence, not proof. No image is kept. Programs can POST a file's bytes to `/detect`.

The detector is in `model/`, with its card and licence if it has them. The code of find-hf is under Apache-2.0.

To run it on your own machine: `pip install gradio -r requirements.txt`, then `python app.py`.
"""


def export_space(stored: StoredModel, output: Path, overwrite: bool, generated_label: str | None) -> None:
    """With `overwrite`, the model and the code of an earlier export are replaced. Its README stays."""
    _check_output(output, overwrite)
    model, processor = load_model(stored)
    labels = model.config.id2label
    generated_classes([labels[index] for index in sorted(labels)], generated_label)  # Fail now, and not on the Hub.
    output.mkdir(parents=True, exist_ok=True)
    (output / _MARK).touch()
    format = "head" if stored.is_head else "transformers"
    export_model(model, processor, output / "model", format, overwrite=True, source=stored)

    plugins = _plugins(model, processor)
    for package in {"find_hf", *(module.partition(".")[0] for module in plugins)}:
        _copy_package(package, output)
    distribution = importlib.metadata.distribution("find-hf")
    for file in distribution.files or []:
        if file.parent.name == "licenses":
            shutil.copyfile(file.locate(), output / "find_hf" / file.name)
    required = [line for line in distribution.requires or [] if "extra ==" not in line]
    (output / "requirements.txt").write_text("\n".join(required) + "\n")
    if not (output / "README.md").exists():
        (output / "README.md").write_text(_CARD.format(sys.version_info))
    imports = "".join(f"import {module}\n" for module in plugins)
    app = _APP.format(imports=imports, generated_label=generated_label, name=stored.name)
    (output / "app.py").write_text(app, encoding="utf-8")


def _check_output(output: Path, overwrite: bool) -> None:
    if output.is_file():
        raise UsageError(f"{output} is a file, and the output must be a folder.")
    if not (output / _MARK).exists():
        if any(path.name != ".DS_Store" for path in output.glob("*")):
            raise UsageError(f"{output} holds files, and is no Space that find-hf wrote. Choose a new or empty folder.")
    elif (output / "app.py").exists() and not overwrite:
        raise UsageError(f"{output} already holds a Space. Choose another folder, or pass --overwrite.")


def _plugins(*parts: Any) -> list[str]:
    """The modules of a baseline or another method. A Space has no entry points, so it imports them by name."""
    modules = {type(part).__module__ for part in parts}
    return sorted(module for module in modules if module.partition(".")[0] not in ("find_hf", "transformers"))


def _copy_package(name: str, output: Path) -> None:
    """Without weights: the shipped detector has a licence of its own, and is not this Space's model."""
    source = Path(str(sys.modules[name].__file__))
    if source.name != "__init__.py":
        shutil.copyfile(source, output / source.name)
        return
    with tempfile.TemporaryDirectory(dir=output) as staging:
        unwanted = shutil.ignore_patterns("__pycache__", *["shipped"] * (name == "find_hf"))
        copy = shutil.copytree(source.parent, Path(staging, name), ignore=unwanted)
        shutil.rmtree(output / name, ignore_errors=True)
        copy.rename(output / name)
