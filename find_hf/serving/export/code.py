"""Copying the code that a service needs."""

import ast
import importlib.metadata
import shutil
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
# A module that imports one of these at its top is of no use to a converted model.
_ABSENT = {"torch", "torchvision", "timm", "transformers", "huggingface_hub"}


def copy_code(output: Path, plugins: Collection[str], is_converted: bool) -> None:
    """Without weights: the shipped detectors have a licence of their own, and need not be this service's model."""
    for name in ("find_hf", *plugins):
        source = Path(str(sys.modules[name].__file__))
        if source.name != "__init__.py":
            shutil.copyfile(source, output / source.name)
            continue
        if is_converted:
            files = {*_imported(_PACKAGE / "serving/server.py", set())}
            beside = (path for module in files for path in module.parent.iterdir() if path.is_file())
            files |= {path for path in beside if path.suffix != ".py"}  # Pages, and the lists of what a folder exports.
        else:
            files = {path for path in source.parent.rglob("*") if path.is_file() and path.suffix != ".pyc"}
            files -= {*_PACKAGE.glob("shipped/**/*")}
        for path in files:
            copy = output / path.relative_to(source.parents[1])
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    for file in importlib.metadata.files("find-hf") or []:
        if file.parent.name == "licenses":
            shutil.copyfile(file.locate(), output / "find_hf" / file.name)


def _imported(module: Path, seen: set[Path]) -> Iterator[Path]:
    """It and those of ours that it may import, at its top or later."""
    if module in seen or not module.is_file():
        return
    seen.add(module)
    tree = ast.parse(module.read_bytes())
    names = [alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in tree.body if isinstance(node, ast.ImportFrom) and not node.level]
    if _ABSENT & {name.partition(".")[0] for name in names}:
        return
    yield module
    places = [folder for folder in module.parents if folder.is_relative_to(_PACKAGE)]
    places += [place for name in _names(module, tree) for place in (name.parent, name, *_exported_from(name))]
    for place in places:
        for path in (place.with_suffix(".py"), place / "__init__.py"):
            yield from _imported(path, seen)


def _names(module: Path, tree: ast.AST) -> Iterator[Path]:
    """What its relative imports ask for, each as its module's path and its own name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            place = module.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            yield from (place / alias.name for alias in node.names)


def _exported_from(name: Path) -> Iterator[Path]:
    """The module that holds it, if a folder's stub lists it for lazy loading."""
    if (stub := name.with_name("__init__.pyi")).exists():
        yield from (found.parent for found in _names(stub, ast.parse(stub.read_bytes())) if found.name == name.name)
