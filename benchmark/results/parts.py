"""Measures the default detector on grids, animations and clips, and prints the table in docs/parts.md.

find-bench corpus CORPUS --split val && find-bench corpus CORPUS --split test --clips
python benchmark/results/parts.py CORPUS   # adds to parts.csv the files that it lacks; delete it for a new model
python benchmark/results/parts.py          # only prints
"""

import csv
import hashlib
import json
import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
from find_benchmark.analysis.statistics import wilson_interval
from PIL import Image, ImageOps

from find_hf import Detector
from find_hf.images import encode, open_image
from find_hf.scoring.runtimes.base import Output

RESULTS = Path(__file__).with_suffix(".csv")
COLUMNS = ["kind", "truth", "name", "label", "basis", "score", "parts"]
KINDS = {"picture": "One picture alone", "grid": "Grid of four", "animation": "Animation", "clip": "Clip"}
FILES, REAL_PICTURES, SIDE, GUTTER = 100, 200, 512, 16


class Remembering:
    """A runtime that scores the same pixels once, since the drawn files share their pictures."""

    def __init__(self, runtime, folder: Path):
        self.runtime, self.folder = runtime, folder
        folder.mkdir(parents=True, exist_ok=True)

    def __getattr__(self, name):
        return getattr(self.runtime, name)

    def submit(self, rows):
        paths = [self.folder / hashlib.sha256(row["pixels"].tobytes()).hexdigest() for row in rows]
        new = {path: row for path, row in zip(paths, rows, strict=True) if not path.exists()}
        wait = self.runtime.submit(list(new.values()))

        def collect():
            for path, output in zip(new, wait(), strict=True):
                path.write_text(json.dumps(output.logits.tolist()))
            return [Output(np.array(json.loads(path.read_text()))) for path in paths]

        return collect


def read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def grid(pictures: list[Image.Image]) -> Image.Image:
    page = Image.new("RGB", (2 * SIDE + 3 * GUTTER,) * 2, "white")
    for number, picture in enumerate(pictures):
        page.paste(picture, [GUTTER + (SIDE + GUTTER) * place for place in divmod(number, 2)])
    return page


def animation(pictures: list[Image.Image]) -> bytes:
    return encode(pictures[0], "PNG", save_all=True, append_images=pictures[1:], duration=1000, compress_level=0)


def files(corpus: Path) -> Iterator[tuple[str, str, str, Callable[[], object]]]:
    """Each one's kind, truth and name, and the function that makes it."""
    for row in read(corpus / "clips.csv"):
        if row["split"] == "test":
            yield "clip", row["label"], Path(row["path"]).stem, (corpus / row["path"]).read_bytes
    rng, squares = random.Random(0), {}
    rows = [row for row in read(corpus / "labels.csv") if row["split"] == "val"]
    real, generated = (
        rng.sample([row["path"] for row in rows if row["label"] == label], count)
        for label, count in (("real", REAL_PICTURES), ("generated", FILES))
    )

    def make(draw, paths):
        for path in set(paths) - set(squares):
            squares[path] = ImageOps.fit(open_image(corpus / path), (SIDE, SIDE), Image.Resampling.LANCZOS)
        return draw([squares[path] for path in paths])

    def drawn(kind, truth, draw, paths):
        return kind, truth, "+".join(Path(path).stem for path in paths), partial(make, draw, paths)

    for truth, paths in (("real", real), ("generated", generated)):
        yield from (drawn("picture", truth, itemgetter(0), [path]) for path in paths)
    for number, path in enumerate(generated):
        yield drawn("animation", "real", animation, real[2 * number : 2 * number + 2])
        yield drawn("animation", "generated", animation, [real[number], path])
        yield drawn("grid", "real", grid, rng.sample(real, 4))
        yield drawn("grid", "generated", grid, rng.sample([path, *rng.sample(real, 3)], 4))


def measure(corpus: Path) -> None:
    detector = Detector.load(pixels_only=True, precision="fp32", runtime="openvino")
    detector.runtime = Remembering(detector.runtime, corpus / "logits" / detector.fingerprint)
    done = {(row["kind"], row["name"]) for row in read(RESULTS)} if RESULTS.exists() else set()
    wanted = [file for file in files(corpus) if (file[0], file[2]) not in done]
    with RESULTS.open("a", buffering=1, encoding="utf-8", newline="") as output:
        writer = csv.writer(output, lineterminator="\n")
        writer.writerows([] if output.tell() else [COLUMNS])
        for (*facts, _), found in zip(wanted, detector.assess_many(file[-1] for file in wanted), strict=True):
            if isinstance(found, Exception):
                raise found
            parts = " ".join(f"{part.score:.3f}" for part in found.parts)
            writer.writerow([*facts, found.label, found.basis, f"{found.score:.4f}", parts])


def table() -> str:
    rows = read(RESULTS)
    lines = ["| File | With generated / real | Caught | Labelled `real` | Flagged | Real but `uncertain` |"]
    lines.append("| --- |" + " ---: |" * 5)
    for kind, title in KINDS.items():
        generated, real = (
            [row["label"] for row in rows if (row["kind"], row["truth"]) == (kind, truth)]
            for truth in ("generated", "real")
        )
        cells = [title, f"{len(generated)} / {len(real)}"]
        for labels, label in ((generated, "generated"), (generated, "real"), (real, "generated"), (real, "uncertain")):
            share = wilson_interval(labels.count(label) / len(labels), len(labels))
            cells.append(f"{100 * share.value:.1f} [{100 * share.low:.1f}, {100 * share.high:.1f}]")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(Path(sys.argv[1]))
    print(table())
