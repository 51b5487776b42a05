"""`export --format service`: a folder that serves one model. find-hf is on no package index, so its code goes along."""

import json
import logging
import re
import shutil
import sys
import tempfile
from pathlib import Path
from string import Template

from ...errors import ConversionError, UsageError
from ...scoring.classes import generated_classes
from ...storage.exporting import export_model
from ...storage.loading import load_model
from ...storage.locating import StoredModel
from .code import copy_code
from .model import export_converted
from .requirements import pinned_requirements

logger = logging.getLogger(__name__)
# Lists what was written beside `model`. That of release 0.5.0 is empty.
_MARK = ".find-hf-space"
_WRITTEN_BY_0_5_0 = ["app.py", "requirements.txt", "find_hf", "find_baselines"]


def export_service(stored: StoredModel, output: Path, overwrite: bool, generated_label: str | None) -> None:
    """With `overwrite`, the model and the code of an earlier export are replaced. Its README stays."""
    old = _earlier_files(output, overwrite)
    if stored.folder.resolve().is_relative_to(output.resolve()):
        raise UsageError("That would replace the model with its export. Choose another folder.")
    model, processor = load_model(stored)
    labels = model.config.id2label
    generated_classes([labels[index] for index in sorted(labels)], generated_label)  # Fail now, and not when deployed.
    output.mkdir(parents=True, exist_ok=True)
    (output / _MARK).write_text(json.dumps(old))

    plugins: list[str] = []
    if not (is_converted := _convert(stored, output / "model")):
        logger.info("OpenVINO cannot run this model, so its service needs PyTorch.")
        export_model(model, processor, output / "model", "transformers", overwrite=True, source=stored)
        # A baseline's or another method's. The folder has no entry points, so it imports them by name.
        modules = {type(part).__module__ for part in (model, processor)}
        plugins = sorted(name for name in modules if name.partition(".")[0] not in ("find_hf", "transformers"))
    values = {
        "python": "{}.{}".format(*sys.version_info),
        "imports": "".join(f"import {module}\n" for module in plugins),
        "name": repr(stored.name),
        "generated_label": repr(generated_label),
    }
    with tempfile.TemporaryDirectory(dir=output, prefix=".") as folder:
        staging, packages = Path(folder), {module.partition(".")[0] for module in plugins}
        copy_code(staging, packages, is_converted)
        (staging / "requirements.txt").write_text(pinned_requirements(packages, is_converted))
        (staging / ".dockerignore").write_text(".*\n")
        for template in Path(__file__).parent.glob("*.in"):
            (staging / template.stem).write_text(Template(template.read_text()).substitute(values), encoding="utf-8")
        if (output / "README.md").exists():
            (staging / "README.md").write_bytes(_on_docker((output / "README.md").read_bytes()))
        _replace(output, staging, old)


def _earlier_files(output: Path, overwrite: bool) -> list[str]:
    if output.is_file():
        raise UsageError(f"{output} is a file, and the output must be a folder.")
    if not (output / _MARK).exists():
        if any(path.name != ".DS_Store" for path in output.glob("*")):
            raise UsageError(f"{output} holds files that are no service of find-hf. Choose a new or empty folder.")
        return []
    if (output / "app.py").exists() and not overwrite:
        raise UsageError(f"{output} already holds a service. Choose another folder, or pass --overwrite.")
    try:
        old = list(json.loads((output / _MARK).read_bytes()))
    except (ValueError, TypeError):
        old = _WRITTEN_BY_0_5_0
    for name in {"Dockerfile", ".dockerignore"} - {*old}:
        if (output / name).exists():
            raise UsageError(f"{output / name} is in the way, and find-hf did not write it. Move it elsewhere.")
    return old


def _convert(stored: StoredModel, folder: Path) -> bool:
    try:
        if stored.has_find_head:
            export_converted(stored, folder)
    except ConversionError as error:
        if isinstance(error.__cause__, OSError):  # The disk's fault, and not the model's.
            raise
        logger.warning("%s", error)
        return False
    return stored.has_find_head


def _on_docker(readme: bytes) -> bytes:
    """That of release 0.5.0 would go on making the folder a Gradio Space."""
    changed, count = re.subn(rb"(?m)^sdk: gradio\b", b"sdk: docker\napp_port: 8000", readme, count=1)
    changed = re.sub(rb"(?m)^(sdk_version|python_version|app_file): .*\n|(?<=pip install )gradio ", b"", changed)
    return changed if count else readme


def _replace(output: Path, staging: Path, old: list[str]) -> None:
    new = sorted(path.name for path in staging.iterdir())
    (output / _MARK).write_text(json.dumps(sorted({*old, *new})))  # After a kill, the files of both are ours.
    for path in output.iterdir():
        if path.name in {*old, *new} - {"README.md"}:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    for name in sorted(new, key=lambda name: name == "app.py"):
        (staging / name).replace(output / name)
    (output / _MARK).write_text(json.dumps(new))
