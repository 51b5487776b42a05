"""Running a FIND model in OpenVINO. Each image is a batch of its own, so no other file affects its score."""

import json
import logging
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any
from weakref import WeakSet

import numpy as np
from safetensors.numpy import load_file

from ...errors import ConversionError
from ...model.views_find import Views
from ...storage.locating import StoredModel
from ...storage.openvino_core import core, inferring, never_free
from ..inputs import Inputs, ToInputs, from_views
from .base import Output, usable_cores
from .converted import CHECK_FILE, GRAPH_FILE, HEAD_FILE, SETTINGS_FILE
from .converted_files import converted_files
from .precisions import ON_THIS_THREAD, choose_precision, settings_for

logger = logging.getLogger(__name__)
_NO_FLOOR = np.zeros(1, np.float32)
_MOST_STREAMS = 16


class _AfterFork:
    """OpenVINO's threads stay in the parent. A child compiles anew, to run on the calling thread.

    It keeps what it inherited, since freeing that would join those threads and abort the process.
    """

    def __init__(self) -> None:
        self.runtimes: WeakSet[OpenVinoRuntime] = WeakSet()
        self.is_child = False

    def __call__(self) -> None:
        never_free([dict(vars(runtime)) for runtime in self.runtimes])
        self.is_child = True


_after_fork = _AfterFork()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class _Compiled:
    """A graph that works on several images at once, or on one, with `threads` shared among them."""

    def __init__(self, graph: Any, precision: str, images: int, threads: int) -> None:
        sharing = {"NUM_STREAMS": str(images), "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        options = settings_for(precision) | sharing | (ON_THIS_THREAD if _after_fork.is_child else {})
        self.graph, self._local = core.compile_model(graph, "CPU", options), threading.local()
        self.streams: int = self.graph.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self.pool = ThreadPoolExecutor(self.streams)

    def infer(self, inputs: list[np.ndarray]) -> Any:
        with inferring():
            if not hasattr(self._local, "request"):
                self._local.request = self.graph.create_infer_request()
            return self._local.request.infer(inputs)


class OpenVinoRuntime:
    """A plain head runs in numpy, so that a narrow precision does not round the score. Exits are in the graph.

    The cores work on an image each. Where images keep coming one at a time, a second form of the graph gives each of
    them all the cores.
    """

    name, device, overlaps = "openvino", "cpu", True
    _one_by_one: _Compiled | None
    _running: list[Future[Output]]
    _lone_images: int

    def __init__(self, model: StoredModel, precision: str = "auto", batch_size: int | None = None) -> None:
        self.precision = choose_precision(precision, model)
        self._int8 = self.precision == "int8"
        self._model = model
        self._open()
        self.batch_size = batch_size or max(4, self._side_by_side.streams)

    def submit(self, rows: Sequence[Inputs]) -> Callable[[], list[Output]]:
        if self._pid != os.getpid():
            self._open()
        stacks = [row["pixels"].reshape(-1, *row["pixels"].shape[-3:]) for row in rows]
        with self._choosing:
            compiled = self._choose(len(rows))
            futures = [compiled.pool.submit(self._run, compiled, pixels) for pixels in stacks]
            self._running += futures
        return lambda: [future.result() for future in futures]

    def _choose(self, count: int) -> _Compiled:
        self._running = [future for future in self._running if not future.done()]
        self._lone_images = self._lone_images + 1 if count == 1 and not self._running else 0
        if self._lone_images > 1 and not self._one_by_one and self._side_by_side.streams > 1:
            self._one_by_one = _Compiled(self._graph, self.precision, 1, min(self._threads, _MOST_STREAMS))
        return self._one_by_one if self._lone_images and self._one_by_one else self._side_by_side

    def _run(self, compiled: _Compiled, pixels: np.ndarray) -> Output:
        outputs = compiled.infer([pixels] if self._head else [pixels, _NO_FLOOR])
        if not self._head:
            return Output(outputs[0][0], bool(outputs[1][0]))
        standardised = (outputs[0][0] - self._head["mean"]) / self._head["std"]
        logits = (self._head["weight"] * standardised).sum(1, dtype=np.float64) + self._head["bias"]
        return Output(logits)

    def _open(self) -> None:
        files = converted_files(self._model, self._int8)
        settings = json.loads(files[SETTINGS_FILE].read_bytes())
        self.config: dict[str, Any] = settings["config"]
        views = Views(**settings["processor"])
        self.views: Views | None = views
        self.to_inputs: ToInputs = partial(from_views, views)
        self._head = load_file(files[HEAD_FILE])
        threads = min(int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or usable_cores()), usable_cores())
        self._graph, self._threads, self._pid = core.read_model(files[GRAPH_FILE]), threads, os.getpid()
        self._side_by_side = _Compiled(self._graph, self.precision, min(threads, _MOST_STREAMS), threads)
        self._one_by_one, self._running, self._lone_images, self._choosing = None, [], 0, threading.Lock()
        _after_fork.runtimes.add(self)
        if self._int8:
            self._check(**load_file(files[CHECK_FILE]))

    def _check(self, pixels: np.ndarray, logits: np.ndarray) -> None:
        """At every start, since kernels for int8 differ between processors and have had sporadic faults."""
        found = self._side_by_side.pool.submit(self._run, self._side_by_side, pixels).result()
        if not np.allclose(found.logits, logits, atol=0.5, rtol=0.5):
            raise ConversionError("In int8, OpenVINO gives other scores for this model than PyTorch does.")


def open_exported(model: StoredModel, precision: str, batch_size: int | None) -> OpenVinoRuntime:
    """Where int8 fails its check, `auto` has no PyTorch to fall back on."""
    try:
        return OpenVinoRuntime(model, precision, batch_size)
    except ConversionError as error:
        if precision != "auto":
            raise
        logger.warning("%s Scoring in fp32 instead.", error)
        return OpenVinoRuntime(model, "fp32", batch_size)
