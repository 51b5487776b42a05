"""Whole processes: what a user waits for, and the memory that it takes."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from find_hf.errors import UsageError


class Process(NamedTuple):
    first_result_seconds: float
    seconds: float
    peak_megabytes: float


def time_process(command: Sequence[str], environment: Mapping[str, str] | None = None) -> Process:
    """Memory is sampled: the kernel's own figure for a child starts from that of this, much larger, process."""
    peak = 0

    def watch(process: psutil.Process) -> None:
        nonlocal peak
        with suppress(psutil.Error):
            while process.is_running():
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.01)

    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=environment) as child:
            assert child.stdout
            threading.Thread(target=watch, args=[psutil.Process(child.pid)], daemon=True).start()
            child.stdout.readline()
            first = time.perf_counter()
            child.stdout.read()
        if child.returncode:
            errors.seek(0)
            raise UsageError(f"A timed process failed: {errors.read().decode(errors='replace')[-1000:]}")
    return Process(first - start, time.perf_counter() - start, peak / 1e6)
