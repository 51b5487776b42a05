"""A plain function as a detector: `FILE.py:FUNCTION` returns a callable from RGB images to their scores."""

import importlib
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image

from find_hf.errors import ImageError, UsageError
from find_hf.images import open_image
from find_hf.scoring import LazySource
from find_hf.seeding import seeded

BATCH_SIZE = 16
# A batch ends early at this many pixels, so that very large photographs come one at a time.
_BATCH_PIXELS = 30_000_000
_MODULE = "find_bench_detector"
_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "platstdlib")), *site.getsitepackages(), site.getusersitepackages())


def is_function(model: str) -> bool:
    file, _, function = model.rpartition(":")
    return (file.endswith(".py") and "/" not in function) or model.endswith(".py")


class FunctionScorer:
    def __init__(self, name: str, function: Callable[[list[Image.Image]], Any], batch_size: int | None) -> None:
        self.name, self.function, self.batch_size = name, function, batch_size or BATCH_SIZE

    def score_many(self, images: Iterable[LazySource]) -> Iterator[float | ImageError]:
        batch: list[Image.Image | ImageError] = []
        for source in images:
            try:
                batch.append(open_image(source() if callable(source) else source))
            except ImageError as error:
                batch.append(ImageError(str(error)))
            pixels = sum(item.width * item.height for item in batch if isinstance(item, Image.Image))
            if len(batch) == self.batch_size or pixels > _BATCH_PIXELS:
                yield from self._score(batch)
                batch = []
        yield from self._score(batch)

    def _score(self, batch: list[Image.Image | ImageError]) -> list[float | ImageError]:
        images = [item for item in batch if isinstance(item, Image.Image)]
        scores = iter(self._call(images) if images else [])
        return [item if isinstance(item, ImageError) else next(scores) for item in batch]

    def _call(self, images: list[Image.Image]) -> list[float]:
        with _users_code(self.name):
            returned = self.function(list(images))
            returned = list(returned) if isinstance(returned, Iterator) else returned
        try:
            scores = np.array([_plain(item) for item in returned] if isinstance(returned, list) else _plain(returned))
            scores = scores.astype(float).reshape(len(images))
        except (TypeError, ValueError):
            raise UsageError(f"{self.name} must return one number for each of its {len(images)} images.") from None
        if len(wrong := scores[~((scores >= 0) & (scores <= 1))]):
            raise UsageError(
                f"{self.name} returned {wrong[0]:g}. A score goes from 0 to 1: put logits through a sigmoid."
            )
        return list(scores.tolist())


def _plain(value: Any) -> Any:
    return value.detach().cpu().double().numpy() if isinstance(value, torch.Tensor) else value


@contextmanager
def loaded_function(model: str, batch_size: int | None) -> Iterator[FunctionScorer]:
    """Modules beside the file can be imported inside the block."""
    file, function = split_function(model)
    module, imported, writes_bytecode = ModuleType(_MODULE), set(sys.modules), sys.dont_write_bytecode
    module.__file__ = str(file)
    sys.modules[_MODULE] = module
    sys.path.insert(0, str(file.parent))
    sys.dont_write_bytecode = True  # Python misses an edit made in the same second as the cached copy.
    importlib.invalidate_caches()
    try:
        # Seeded, so that weights which the checkpoint does not set are the same at each load.
        with seeded(0), _users_code(model):
            exec(compile(file.read_bytes(), file, "exec"), vars(module))
            load = getattr(module, function, None)
            score = load() if callable(load) else None
        if not callable(load):
            raise UsageError(f"{file.name} has no function called {function}.")
        if not callable(score):
            raise UsageError(f"{model} must return a callable that takes a list of images and returns their scores.")
        yield FunctionScorer(model, score, batch_size)
    finally:
        sys.path.remove(str(file.parent))
        sys.dont_write_bytecode = writes_bytecode
        # The next function's `model.py` may be another file.
        for name in [_MODULE, *filter(_is_the_users, set(sys.modules) - imported)]:
            sys.modules.pop(name, None)


def _is_the_users(module: str) -> bool:
    file = getattr(sys.modules[module], "__dict__", {}).get("__file__")
    ours = module.partition(".")[0] in ("find_hf", "find_baselines", "find_benchmark")
    return not ours and isinstance(file, str) and os.path.isabs(file) and not file.startswith(_LIBRARIES)


def split_function(model: str) -> tuple[Path, str]:
    file, _, function = model.rpartition(":")
    if not function.isidentifier():
        raise UsageError(f"Name the function too, as in {Path(model).name.partition(':')[0]}:load.")
    if not (path := Path(file).expanduser().absolute()).is_file():
        raise UsageError(f"There is no file {file}.")
    return path, function


@contextmanager
def _users_code(name: str) -> Iterator[None]:
    """What it prints is a message, not a result. If it fails, its author needs the traceback."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
        raise UsageError(f"{name} failed:\n{''.join(lines).rstrip()}") from error
