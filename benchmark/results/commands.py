"""Times whole commands on a small and a large input, and writes speed/commands.json. Run nothing beside it.

python benchmark/results/commands.py CORPUS

CORPUS has the corpus's labels.csv. The model is `fast`, which leaves the most time to everything around it.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import av
import pandas as pd
from cpuinfo import get_cpu_info
from find_benchmark.report.markdown import markdown_tables
from find_benchmark.speed.tables import speed_tables

from find_hf.images import open_image

SIZES = 8, 96
COMMANDS = {
    "detect: a folder": "find-hf detect data --model fast --output folder.csv",
    "detect: a zip archive": "find-hf detect data.zip --model fast --output zip.csv",
    "detect: a tar shard": "find-hf detect data.tar --model fast --output tar.csv",
    "detect: a Parquet shard": "find-hf detect data.parquet --model fast --output parquet.csv",
    "detect --engine ray": "find-hf detect data --model fast --output ray.csv --engine ray",
    "detect --report": "find-hf detect data --model fast --report report.html",
    "detect: a 720p video, by the second": "find-hf detect clip.mp4 --model fast",
    "calibrate": "find-hf calibrate data --model fast --false-alarms 20% --output calibrated",
    "train --from": "find-hf train --from fast --data data/val --output taught",
    "find-bench run": "find-bench run --data data --model fast --track raw --output board",
    "find-bench table": "find-bench table board --format html",
}


def write_inputs(images: pd.DataFrame, folder: Path) -> None:
    for label, own in images.groupby("label"):
        (folder / "data/val" / str(label)).mkdir(parents=True)
        for path in own.path:
            shutil.copy(path, folder / "data/val" / str(label))
    for format in ("zip", "tar"):
        shutil.make_archive(str(folder / "data"), format, folder / "data")
    pd.DataFrame({"image": [path.read_bytes() for path in images.path]}).to_parquet(folder / "data.parquet")
    with av.open(folder / "clip.mp4", "w") as clip:  # Each picture for a second.
        stream = clip.add_stream("libx264", rate=8, options={"preset": "ultrafast"}, width=1280, height=720)
        for path in images.path:
            frame = av.VideoFrame.from_image(open_image(path).resize((1280, 720))).reformat(format="yuv420p")
            for _ in range(8):
                frame.pts = None
                clip.mux(stream.encode(frame))
        clip.mux(stream.encode())


def seconds(command: str, folder: Path) -> float:
    start = time.perf_counter()
    done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed: {done.stderr[-1000:]}")
    return round(time.perf_counter() - start, 2)


corpus = Path(sys.argv[1]).resolve()
labels = pd.read_csv(corpus / "labels.csv").sort_values("path").assign(path=lambda rows: corpus / rows.path)
seconds(f"find-hf detect {labels.path.iloc[0].name} --model fast", corpus / "images")  # Converts the model.
timed = defaultdict(list)
for size in SIZES:
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(labels.groupby("label").head(size // 2), Path(scratch))
        for name, command in COMMANDS.items():
            timed[name].append(seconds(command, Path(scratch)))

record = {"format_version": 1, "setup": get_cpu_info().get("brand_raw"), "sizes": SIZES, "commands": timed}
(Path(__file__).parent / "speed/commands.json").write_text(json.dumps(record) + "\n")
print(markdown_tables(list(speed_tables(record))))
