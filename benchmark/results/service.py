"""Times the service on loopback, beside `detect` on the same files. Run nothing beside it.

python benchmark/results/service.py FOLDER_OF_IMAGES
"""

import argparse
import http.client
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from cpuinfo import get_cpu_info
from find_benchmark.report.markdown import markdown_tables
from find_benchmark.speed.tables import speed_tables

FIND_HF, CLIENTS = [sys.executable, "-m", "find_hf"], 8
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("FIND_HF_")}
ENVIRONMENT |= {"HOST": "127.0.0.1", "PORT": "0"}


@contextmanager
def serving(*command):
    """The process, and its address once it is ready."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True, "env": ENVIRONMENT}
    with subprocess.Popen(command, **options) as server:
        try:
            yield psutil.Process(server.pid), urlsplit(server.stdout.readline()).netloc or sys.exit("It did not start.")
        finally:
            server.terminate()


def ask(address, file=None):
    """The status, the seconds that it took, and when it came. Without a file, of the health check."""
    request = ("POST", "/detect", file.read_bytes()) if file else ("GET", "/health")
    start = time.perf_counter()
    with closing(http.client.HTTPConnection(address)) as connection:
        connection.request(*request)
        response = connection.getresponse()
        response.read()
    return response.status, time.perf_counter() - start, time.perf_counter()


def latencies(answers, allowed=()):
    if failed := Counter(status for status, *_ in answers if status not in (200, *allowed)):
        sys.exit(f"Some requests failed: {dict(failed)}")
    return [round(seconds, 4) for status, seconds, _ in answers if status == 200]


def rate(times):
    """Without the first results, which hold the start."""
    times = sorted(times)[CLIENTS - 1 :]
    return (len(times) - 1) / (times[-1] - times[0])


def overload(server, address, files, per_second, seconds):
    """Files are sent on a schedule, whatever the answers. Pages that the processes share are counted once."""
    memory, health, start = [], [], time.perf_counter()
    with ThreadPoolExecutor(512) as clients:
        sent = []
        for index, file in enumerate(islice(cycle(files), round(per_second * seconds))):
            time.sleep(max(start + index / per_second - time.perf_counter(), 0))
            sent.append(clients.submit(ask, address, file))
            if index / per_second >= 2 * len(memory):
                memory.append(sum(one.memory_full_info().pss for one in (server, *server.children(recursive=True))))
                health.append(clients.submit(ask, address))
    answered, health = latencies([one.result() for one in sent], [503]), latencies([one.result() for one in health])
    return {"overloaded": answered, "refused": len(sent) - len(answered), "memory": memory, "health": health}


def first_verdict(folder, file):
    start = time.perf_counter()
    with serving(sys.executable, folder / "app.py") as (_, address):
        latencies([ask(address, file)])
        return round(time.perf_counter() - start, 3)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images", type=Path)
parser.add_argument("--model", default="default")
parser.add_argument("--files", type=int, default=120)
parser.add_argument("--minutes", type=float, default=10)
parser.add_argument("--output", type=Path, default=Path(__file__).parent / "speed/service.json")
given = parser.parse_args()
files = random.Random(0).sample(sorted(given.images.iterdir()), given.files)
measured = {"minutes": given.minutes, "files": len(files), "bytes": sum(len(file.read_bytes()) for file in files)}

with tempfile.TemporaryDirectory() as folder:
    subprocess.run([*FIND_HF, "export", given.model, "--format=service", "--output", folder], check=True, stdout=2)
    measured["starts"] = [first_verdict(Path(folder), file) for file in files[:3]]

command = [*FIND_HF, "detect", *files, "--model", given.model, "--format=jsonl"]
with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as detect:
    measured["detect"] = rate([time.perf_counter() for _ in detect.stdout])
    ran_on = detect.stderr.read().rpartition("(")[2].strip(")\n")

with serving(*FIND_HF, "serve", "--model", given.model, "--port=0") as (server, address):
    with ThreadPoolExecutor(CLIENTS) as clients:
        answers = list(clients.map(lambda file: ask(address, file), files))
    measured |= {"served": rate([when for *_, when in answers]), "eight": latencies(answers)}
    measured["one"] = latencies([ask(address, file) for file in files[: len(files) // 4]])
    measured |= overload(server, address, files, 3 * measured["served"], 60 * given.minutes)

setup = f"{Path(given.model).name} on {get_cpu_info().get('brand_raw')}, {psutil.cpu_count()} cores ({ran_on})"
record = {"format_version": 1, "setup": setup, "service": measured}
given.output.write_text(json.dumps(record) + "\n")
print(markdown_tables(list(speed_tables(record))))
