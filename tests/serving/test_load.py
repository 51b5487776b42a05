"""The service when it is given more than it can do."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from helpers import picture
from hypothesis import given, strategies as st
from serving import answer, call, connect, metric, service, until, upload

from find_hf import Detector
from find_hf.images import encode
from find_hf.scoring.runtimes.base import Output
from find_hf.serving.batching import Batching
from find_hf.serving.settings import MIB

FILES = [encode(picture(seed), "PNG") for seed in range(12)]
THREADS = 4  # On two cores.


class Gated:
    """A runtime that works only while its gate is open, and notes the size of each batch."""

    name, device, overlaps, batch_size = "fake", "cpu", False, 4

    def __init__(self, runtime=None):
        self.runtime, self.gate, self.batches = runtime, threading.Event(), []

    def __getattr__(self, name):
        return getattr(self.runtime, name)

    def submit(self, rows):
        self.batches.append(len(rows))
        collect = self.runtime.submit(rows) if self.runtime else lambda: [Output(np.array(1 // row)) for row in rows]
        return lambda: self.gate.wait(120) and collect()


@pytest.fixture
def detector(tiny_model, monkeypatch):
    monkeypatch.setattr("find_hf.serving.scorer.usable_cores", lambda: 2)
    detector = Detector.load(tiny_model, precision="fp32")
    detector.runtime = Gated(detector.runtime)
    return detector


def test_a_full_queue_refuses_and_abandoned_files_leave_it_unscored(detector):
    runtime = detector.runtime
    with service(lambda: detector, queue=3) as url:
        working = [upload(url, file) for file in FILES[:THREADS]]
        until(lambda: metric(url, "files") == THREADS)
        waiting = [upload(url, file) for file in FILES[:3]]
        until(lambda: metric(url, "files") == THREADS + 3)
        refusal = answer(upload(url, b"", 1000))  # Before its bytes are taken.
        assert (refusal.status, refusal.headers["Retry-After"]) == (503, "2") and call(url, "/health").status == 200

        for connection in waiting[:2]:
            connection.close()
        until(lambda: metric(url, "files") == THREADS + 1)
        assert metric(url, "held_bytes") == sum(map(len, [*FILES[:THREADS], FILES[2]]))
        runtime.gate.set()
        assert {answer(connection).status for connection in [*working, waiting[2]]} == {200}
        assert sum(runtime.batches) == THREADS + 1 and metric(url, "responses_total", status="499") == 2


def test_a_gpu_gets_batches_and_each_request_its_own_score(detector, tiny_model):
    runtime = detector.runtime
    runtime.device, runtime.overlaps, runtime.batch_size = "cuda", True, 6
    with service(lambda: detector) as url:
        connections = [upload(url, file) for file in FILES]
        until(lambda: len(runtime.batches) == 2)  # The second starts before the first has ended.
        until(lambda: len(detector.runtime._waiting) + sum(runtime.batches) == len(FILES))
        runtime.gate.set()
        scores = [answer(connection).row["score"] for connection in connections]
    assert scores == pytest.approx(list(Detector.load(tiny_model, precision="fp32").score_many(FILES)), abs=1e-5)
    assert np.ptp(scores) > 1e-3 and len(runtime.batches) <= 4 and max(runtime.batches) <= 6


@given(st.lists(st.lists(st.sampled_from([-1, 1, 2]), max_size=9), max_size=8), st.booleans())
def test_batching_answers_every_row_and_outlives_a_failure(requests, overlaps):
    runtime = Gated()
    runtime.overlaps = overlaps
    runtime.gate.set()
    batching = Batching(runtime)
    with pytest.raises(ZeroDivisionError):
        batching.submit([0])()
    with ThreadPoolExecutor(4) as clients:
        found = list(clients.map(lambda rows: [output.logits for output in batching.submit(rows)()], requests))
    assert found == [[1 // row for row in rows] for rows in requests] and max(runtime.batches) <= runtime.batch_size


def test_stalled_uploads_hold_bounded_memory_and_leave_room_for_small_files(tiny_model):
    with service(tiny_model, file_mib=2, held_mib=7, timeout=600) as url:
        stalled = [upload(url, b"", 2 * MIB) for _ in range(6)]
        for connection in stalled:
            connection.sendall(bytes(2 * MIB - 1))
        until(lambda: metric(url, "held_bytes") / (2 * MIB - 1) + metric(url, "responses_total", status="503") == 6)
        assert 0 < metric(url, "held_bytes") < 7 * MIB and call(url, "/detect", FILES[0]).status == 200
        for connection in stalled:
            connection.close()
        until(lambda: metric(url, "held_bytes") == 0)


def is_closed(connection):
    with connection, suppress(ConnectionResetError):
        while connection.recv(2**16):
            pass
    return True


def test_slow_clients_are_timed_out_and_a_slow_model_is_not(detector):
    runtime = detector.runtime
    with service(lambda: detector, timeout=2) as url:
        patient = upload(url, FILES[0])
        until(lambda: runtime.batches)
        silent, unfinished = connect(url), connect(url, b"POST /detect HTTP/1.1\r\nHost: local")
        refused, slow = upload(url, b"", 2**30), upload(url, b"some", 1000)
        assert answer(slow).status == 408 and all(map(is_closed, (silent, unfinished, refused)))
        runtime.gate.set()
        assert answer(patient).status == 200 and metric(url, "held_bytes") == 0


def test_idle_connections_make_way_for_the_health_check(detector):
    runtime = detector.runtime
    with service(lambda: detector, connections=5, timeout=600) as url:
        patient = upload(url, FILES[0])
        until(lambda: runtime.batches)
        idle = [connect(url, b"GET /hea") for _ in range(20)]
        assert all(map(is_closed, idle[:15])) and call(url, "/health").status == 200
        runtime.gate.set()
        assert answer(patient).status == 200
