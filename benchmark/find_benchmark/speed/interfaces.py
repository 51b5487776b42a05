"""Finished models through each interface that users call, all on the same files."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import pipeline

from find_hf import pretrained
from find_hf.scoring import Detector, Processes
from find_hf.storage import no_progress_bars, resolve_model

from .processes import time_process
from .tasks import STOCK, consume, stock_command, stock_pipeline
from .timing import now

Interface = Callable[[Sequence[str]], object]
_BATCH = 8
_WARM_UP = 3


@no_progress_bars()
def time_interfaces(
    names: Sequence[str], files: Sequence[str], scratch: Path, device: torch.device, repeats: int, starts: int
) -> list[dict[str, Any]]:
    """A row for the stock pipeline and for each model. `starts` is how often a whole process is timed."""
    stock = {"pipeline": partial(stock_pipeline(scratch / "stock", device), batch_size=_BATCH)}
    started = [time_process([*stock_command(scratch / "stock", device), files[0]]) for _ in range(starts)]
    rows: list[dict[str, Any]] = [{"name": STOCK, "precision": "fp32", "first": [], "later": started}]
    rows[0]["rates"] = _rates(stock, files, repeats)
    with Processes() as processes:
        for name in names:
            detector = Detector.load(name, device=str(device))
            row: dict[str, Any] = {"name": Path(name).name, "precision": detector.runtime.precision}
            interfaces: dict[str, Interface] = {"score_many": partial(_score_many, detector)}
            if is_ours := resolve_model(name).has_find_head:
                interfaces = {"detect": partial(_detect, detector, processes), **interfaces}
                interfaces |= {"score": partial(_one_by_one, detector), **_in_transformers(pretrained(name), device)}
            row["rates"] = _rates(interfaces, files, repeats)
            command = [sys.executable, "-m", "find_hf", "detect", "--format=jsonl", f"--device={device}"]
            rows.append(row | _starts([*command, f"--model={name}", files[0]], starts * is_ours))
    rows[0]["rates"]["pipeline"] += _rates(stock, files, repeats)["pipeline"]  # Before and after, against drift.
    return rows


def _score_many(detector: Detector, files: Iterable[str]) -> None:
    consume(detector.score_many(files))


def _detect(detector: Detector, processes: Processes, files: Iterable[str]) -> None:
    consume(result for _, result in detector.examine(files, processes=processes))


def _one_by_one(detector: Detector, files: Iterable[str]) -> None:
    consume(map(detector.score, files))


def _in_transformers(folder: str, device: torch.device) -> dict[str, Interface]:
    plain = pipeline("image-classification", model=folder, device=device)
    quick = pipeline("image-classification", model=folder, device=device, model_kwargs={"runtime": "auto"})
    model, processor = quick.model, quick.image_processor
    assert processor

    @torch.inference_mode()
    def in_batches(files: Sequence[str]) -> None:
        for start in range(0, len(files), _BATCH):
            model(**processor(files[start : start + _BATCH], return_tensors="pt").to(device))

    return {"from_pretrained": in_batches, "pipeline": quick, "plain pipeline": plain}


def _rates(interfaces: Mapping[str, Interface], files: Sequence[str], repeats: int) -> dict[str, list[float]]:
    rates: dict[str, list[float]] = {name: [] for name in interfaces}
    for turn in range(repeats):
        for name, interface in interfaces.items():
            if not turn:
                interface(files[:_WARM_UP])
            start = now()
            interface(files)
            rates[name].append(len(files) / (now() - start))
    return rates


def _starts(command: Sequence[str], count: int) -> dict[str, list[Any]]:
    """With nothing converted yet, and then once more. Downloads are not counted."""
    found: dict[str, list[Any]] = {"first": [], "later": []}
    for _ in range(count):
        with tempfile.TemporaryDirectory() as cache:
            for runs in found.values():
                runs.append(time_process(command, os.environ | {"HF_ASSETS_CACHE": cache}))
    return found
