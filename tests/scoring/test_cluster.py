"""`detect --engine ray`, on a real cluster that the command starts on loopback."""

import ipaddress
import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pyarrow as pa
import pytest
from helpers import json_lines
from scans import IMAGES, parquet, table_of, tarred, write_files, zipped

from find_hf.errors import UsageError
from find_hf.scoring.cluster import _plan
from find_hf.scoring.worker import MAX_ATTEMPTS, Attempts, Worker
from find_hf.sources.items import File

# Runs the command with a detector that the second archive makes wait, until the test has killed its worker.
PROGRAM = """
import os, pathlib, time
from find_hf.cli import main
from find_hf.scoring.detector import Detector
import find_hf.scoring.cluster as cluster

def loading(load):
    def start():
        detector = load()
        with open("loads", "a") as file:
            print(os.getpid(), file=file)
        examine = detector.examine
        def slowly(images, **options):
            for number, result in enumerate(examine(images, **options)):
                if number == 280 and not os.path.exists("victim"):
                    pathlib.Path("victim").write_text(str(os.getpid()))
                    time.sleep(3600)
                yield result
        detector.examine = slowly
        return detector
    return start

def plan_also_for_gpus(ray, *rest, plan=cluster._plan):
    map_batches = ray.data.Dataset.map_batches
    def both(*arguments, **options):
        map_batches(*arguments, **options | {"num_gpus": 0.5})  # Ray checks the call, and runs nothing.
        return map_batches(*arguments, **options)
    ray.data.Dataset.map_batches = both
    return plan(ray, *rest)

cluster._plan, scan_on_ray = plan_also_for_gpus, cluster.scan_on_ray
cluster.scan_on_ray = lambda scan, done, load, *rest: scan_on_ray(scan, done, loading(load), *rest)
main()
"""


def is_loopback(address):
    address = ipaddress.ip_address(address)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_a_scan_resumes_on_ray_and_survives_a_killed_worker(cli, tiny_model, tmp_path, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.chdir(tmp_path)
    many = {f"{number}/{name}": data for number in range(50) for name, data in IMAGES.items()}
    files = {"a.zip": zipped(IMAGES), "b.tar": tarred(many | {"0.json": b"{}"}), "c.parquet": parquet(table_of(IMAGES))}
    write_files(Path("in"), files | IMAGES | {"bad.png": b"", "d.pdf": b"%PDF"})
    arguments = ["detect", "in", f"--model={tiny_model}", "--precision=fp32", "--device=cpu", "--output=out.jsonl"]
    arguments.append("--runtime=openvino")  # With the conversion cached, no process of the cluster imports PyTorch.
    local = cli("find-hf", *arguments)
    expected = json_lines(Path("out.jsonl").read_text())
    # What a kill leaves: three rows, one of them marked to show that it is kept, and part of a fourth.
    lines = Path("out.jsonl").read_text().splitlines(keepends=True)
    Path("out.jsonl").write_text("".join(lines[:2]) + lines[2].replace("pixels", "kept") + lines[3][:30])
    expected[2]["basis"] = "kept"

    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environment["RAY_worker_niceness"] = "0"  # At Ray's low priority, workers starve beside other tests.
    environment |= {"RAY_worker_register_timeout_seconds": "3600", "RAY_health_check_failure_threshold": "3600"}
    command = [sys.executable, "-c", PROGRAM, *arguments, "--engine=ray", "--workers=2"]
    with open("messages", "w") as messages:
        run = subprocess.Popen(
            command, env=environment | {"HOME": str(tmp_path)}, stdout=subprocess.PIPE, stderr=messages
        )
    try:
        while not (Path("victim").exists() and Path("victim").read_text()):
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.2)
            assert time.time() - psutil.Process(run.pid).create_time() < 3600, "the cluster hangs"
        cluster, addresses = psutil.Process(run.pid).children(recursive=True), []
        for process in [psutil.Process(run.pid), *cluster]:
            with suppress(psutil.NoSuchProcess):
                assert not any(word.endswith("dashboard.py") for word in process.cmdline())
                addresses += [end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end]
        victim = next(process for process in cluster if process.pid == int(Path("victim").read_text()))
        assert victim.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
        victim.kill()
        printed = run.communicate(timeout=3600)[0]
    finally:
        run.kill()

    summary = Path("messages").read_text()
    assert (run.returncode, printed) == (local.code, b"") == (1, b""), summary
    assert local.err.splitlines()[-1].rpartition(" (")[0] + " (ray)" in summary
    assert json_lines(Path("out.jsonl").read_text()) == [pytest.approx(row, abs=1e-5) for row in expected]
    assert addresses and [address for address in addresses if not is_loopback(address)] == []
    loads = Path("loads").read_text().split()
    assert len(set(loads)) == len(loads) and 2 <= len(loads) <= 3


def test_a_task_that_kills_each_of_its_workers_is_named_and_given_up():
    attempts, task = Attempts(), pickle.dumps(([File.local(f"{name}.png") for name in "abc"], set()))

    def attempt(number):
        return list(Worker(sys.exit, "", "", [], attempts.count)(pa.table({"number": [number], "task": [task]})))

    for number in [0] * MAX_ATTEMPTS + [1]:
        with pytest.raises(SystemExit):
            attempt(number)
    error = pickle.loads(attempt(0)[0]["message"][0])
    assert isinstance(error, UsageError) and "died on a.png to c.png" in str(error)


@pytest.mark.parametrize(
    ("device", "workers", "free", "expected"),
    [
        ("cpu", None, 24, (2, {"num_cpus": 8})),
        ("cpu", 3, 24, (3, {"num_cpus": 4})),
        ("cpu", None, 6, (2, {"num_cpus": 3})),
        ("cpu", 99, 24, (99, {"num_cpus": 1})),
        ("auto", None, 24, (4, {"num_cpus": 0, "num_gpus": 1})),
        ("auto", 2, 24, (2, {"num_cpus": 0, "num_gpus": 1})),
        ("auto", 14, 24, (14, {"num_cpus": 0, "num_gpus": 0.25})),
    ],
)
def test_the_workers_share_out_the_cluster(device, workers, free, expected):
    ray = SimpleNamespace(
        nodes=lambda: [{"Alive": True, "Resources": {"CPU": cores}} for cores in (0.0, 8.0, 16.0)],
        cluster_resources=lambda: {"GPU": 4.0},
        available_resources=lambda: {"CPU": free},
    )
    assert _plan(ray, device, workers) == expected
