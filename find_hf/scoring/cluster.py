"""Scanning on Ray Data. The driver lists files and writes rows; each worker reads and scores with its own detector."""

import logging
import math
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from importlib.util import find_spec
from itertools import count, islice
from typing import Any

from ..errors import UsageError
from ..patches import start_ray
from ..sources.containers import may_be_container
from ..sources.items import File, PassedOver
from ..sources.scan import Scan
from .detector import Detector
from .output.ledger import Ledger
from .worker import Attempts, Result, Worker

FILES_IN_A_TASK = 64
# The driver holds the file names of one round. Workers are started again for the next.
_TASKS_IN_A_ROUND, _BYTES_IN_A_ROUND = 2000, 32 * 2**20


def check_for_ray(scan: Scan) -> None:
    if find_spec("ray") is None:
        raise UsageError("--engine ray needs Ray. In find-hf's folder, run: pip install '.[ray]'")
    if scan.streams:
        raise UsageError(f"Ray's workers cannot read standard input or a pipe: {', '.join(scan.streams)}")


def scan_on_ray(
    scan: Scan, done: Ledger, load: Callable[[], Detector], fingerprint: str, device: str, workers: int | None
) -> Iterator[Result]:
    """The results of a local scan, in the same order. `load` is called once in each worker.

    Ray prints its notices, so from the first result to the last, `sys.stdout` is standard error.
    """
    with redirect_stdout(sys.stderr), _connected() as ray:
        most, resources = _plan(ray, device, workers)
        attempts = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(Attempts).remote()
        tasks, numbers = _tasks(scan, done), count()
        while batch := [{"number": next(numbers), "task": task} for task in _round(tasks)]:
            messages = ray.data.from_items(batch, override_num_blocks=len(batch)).map_batches(
                Worker,
                fn_constructor_args=(load, fingerprint, os.getcwd(), scan.local, partial(_count_attempt, attempts)),
                batch_size=1,
                batch_format="pyarrow",
                # A pool that may be smaller starts even if the cluster has no room for all of it.
                compute=ray.data.ActorPoolStrategy(min_size=1, max_size=most, initial_size=min(most, len(batch))),
                **resources,
            )
            try:
                for row in messages.iter_rows():
                    yield from _unpack(pickle.loads(row["message"]), scan)
            except ray.exceptions.RayError as error:
                raise UsageError(f"The scan failed on the Ray cluster: {error}") from error


def _plan(ray: Any, device: str, workers: int | None) -> tuple[int, dict[str, float]]:
    """The number of workers, and what each reserves. Ray holds a worker's threads to the cores that it reserved."""
    if device != "cpu" and (gpus := int(ray.cluster_resources().get("GPU", 0))):
        workers = workers or gpus
        return workers, {"num_cpus": 0, "num_gpus": 1 / math.ceil(workers / gpus)}
    machines = [cores for node in ray.nodes() if node["Alive"] and (cores := node["Resources"].get("CPU", 0)) >= 1]
    machines, free = machines or [1], ray.available_resources().get("CPU", 0)
    workers = workers or len(machines)
    each = min(min(machines) // math.ceil(workers / len(machines)), free // workers)
    return workers, {"num_cpus": max(int(each), 1)}


def _count_attempt(attempts: Any, task: int) -> int:
    import ray

    return int(ray.get(attempts.count.remote(task)))


def _unpack(message: list[Result | PassedOver] | Exception, scan: Scan) -> Iterator[Result]:
    if isinstance(message, Exception):
        raise message
    for item in message:
        if isinstance(item, PassedOver):
            scan.pass_over(item)
        else:
            yield item


def _tasks(scan: Scan, done: Ledger) -> Iterator[bytes]:
    """Each is one container with the addresses in it that are done, or a number of other files."""
    loose: list[File] = []
    for file in scan.files():
        is_container = may_be_container(file)
        if loose and (is_container or len(loose) == FILES_IN_A_TASK):
            yield pickle.dumps((loose, set()))
            loose = []
        if is_container:
            yield pickle.dumps(([file], done.done_in(file)))
        elif not done.is_done(file.name, file.state):
            loose.append(file)
    if loose:
        yield pickle.dumps((loose, set()))


def _round(tasks: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for task in islice(tasks, _TASKS_IN_A_ROUND):
        yield task
        if (size := size + len(task)) > _BYTES_IN_A_ROUND:
            return


@contextmanager
def _connected() -> Iterator[Any]:
    """Joins the cluster at RAY_ADDRESS, or starts one that listens on loopback and reports to no one."""
    address = os.environ.get("RAY_ADDRESS") or "local"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Despite its name, it binds to loopback on Linux too.

    import ray
    import ray.data

    start_ray(address, log_to_driver=False, logging_level=logging.ERROR)
    try:
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        context.target_max_block_size = 2**16  # Results wait on a worker until they fill a block.
        yield ray
    finally:
        ray.shutdown()
