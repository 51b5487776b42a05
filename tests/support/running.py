"""For the tests of `find-bench run`: a detector that logs what it is given, and data with shared real images."""

import csv
import io

from helpers import picture

FUNCTION = """
def load():
    def score(images):
        with open({log!r}, "a") as log:
            log.write("." * len(images))
        return [{score} for image in images]
    return score
"""
REDNESS = "image.resize((1, 1)).getpixel((0, 0))[0] / 255"


class Bench:
    """`bench(...)` runs the logging function, and returns how many images it was given.

    It names the function's `version`, unless that is None.
    """

    version = "1"

    def __init__(self, cli, folder):
        self.cli, self.out, self.file, self.log = cli, folder / "out", folder / "mine.py", folder / "calls"
        self.edit(REDNESS)

    def edit(self, score):
        self.file.write_text(FUNCTION.format(log=str(self.log), score=score))

    def __call__(self, data, *arguments, code=0):
        self.log.write_text("")
        tracks = [] if any("--track" in str(argument) for argument in arguments) else ["--track=raw"]
        version = [f"--model-version={self.version}"] if self.version else []
        self.done = self.run(data, f"--model={self.file}:load", *version, *tracks, *arguments)
        assert self.done.code == code, self.done.err
        return len(self.log.read_text())

    def run(self, data, *arguments):
        return self.cli("find-bench", "run", "--data", data, "--output", self.out, "--device=cpu", *arguments)

    def rows(self, *columns):
        rows = csv.DictReader(io.StringIO(self.cli("find-bench", "table", self.out, "--format=csv").out))
        return sorted(tuple(row[column] for column in columns) for row in rows if row["kind"] != "control")


def write_pool(folder, fakes=(("flux", 6, 48), ("sdxl", 3, 40), ("tiny", 1, 24)), reals=(("phone", 9), ("scan", 3))):
    """A manifest whose generators share their real images, in both splits."""
    folder.mkdir(parents=True)
    lines = ["path,label,generator,split,group,kind"]
    for split in ("train", "test"):
        images = [("generated", name, name, (side, side)) for name, count, side in fakes for _ in range(count)]
        images += [("real", "", kind, (56, 44)) for kind, count in reals for _ in range(count)]
        for label, generator, kind, size in images:
            name = f"{len(lines)}.png"
            picture(len(lines), size, (90, 0, 0) if generator else (0, 0, 90)).save(folder / name)
            lines.append(f"{name},{label},{generator},{split},{split}-{kind},{kind}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"
