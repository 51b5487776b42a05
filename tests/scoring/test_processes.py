"""Images are prepared in light processes, and a file that kills one costs only its own row."""

import os
import shutil
import signal

import psutil
import pytest
from crashing import crash_on_red
from helpers import picture
from PIL import Image

from find_hf import Detector
from find_hf.errors import ImageError, UsageError
from find_hf.images import encode
from find_hf.scoring.processes import Processes

FILES = [encode(picture(seed), "PNG") for seed in range(9)]


@pytest.mark.parametrize("runtime", ["torch", "openvino"])
def test_a_file_that_kills_its_worker_costs_only_its_own_row(stack_model, runtime):
    detector = Detector.load(stack_model, runtime=runtime, precision="fp32", batch_size=2)
    files = [*FILES[:4], encode(Image.new("RGB", (99, 99), "red"), "PNG"), b"", *FILES[4:]]
    with Processes() as processes:
        taken, results = map(list, zip(*detector.examine(files, crash_on_red, processes), strict=True))
    crashed, empty = results.pop(4), results.pop(4)
    assert taken == files and isinstance(crashed, ImageError) and "crashed" in str(crashed) and "empty" in str(empty)
    assert [found.assessment.score for found in results] == pytest.approx(list(detector.score_many(FILES)), abs=1e-5)
    workers, has_torch = zip(*(found.prepared.sketch for found in results), strict=True)
    assert not any(has_torch) and not any(map(psutil.pid_exists, workers))


def test_a_worker_that_is_killed_from_outside_costs_no_row():
    with Processes() as processes:
        os.kill(processes.call(crash_on_red, picture())[0], signal.SIGKILL)
        assert processes.call(len, "abc") == 3


def test_the_machines_troubles_are_not_the_files(monkeypatch):
    with Processes() as processes, pytest.raises(MemoryError):
        processes.call(bytes, 2**60)
    monkeypatch.setattr("sys.executable", shutil.which("false"))
    with Processes() as processes, pytest.raises(UsageError, match="Cannot start"):
        processes.call(len, "abc")
