"""What someone who is sent only the page must know: what a board's data is, and the commands that join it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from shlex import join

from find_hf.storage import shipped_names

from .. import corpus, sample
from ..analysis.boards import Board
from ..corpus.fetching import read_manifest
from ..run.tracks import TRACKS

# A data set on the Hub, and its commit.
HUB_DATA = re.compile(r"([\w.-]+/[\w.-]+)@([0-9a-f]{40})", re.ASCII)


@dataclass(frozen=True)
class Whereabouts:
    """The `package` as pip takes it, and the scores: `files` that the page's author has, or a Hub `repository`."""

    package: str | None = None
    files: tuple[str, ...] = ()
    repository: str | None = None


@dataclass(frozen=True)
class Origin:
    """`fetch` is the command that makes `data`, which is a value for --data."""

    description: str
    data: str
    fetch: str = ""


def origin(board: Board) -> Origin:
    """Our own two sets are known by their files' names, whatever their folders were called."""
    ids = {id for cell in board.measurements[0].cells for id in cell.some_ids}
    if len(splits := {_corpus_splits().get(id) for id in ids}) == 1 and (split := splits.pop()) in ("val", "test"):
        return Origin(
            f"The images are from the {split} split of find-hf's corpus: model-labelled pictures from public GitHub "
            "repositories. None of their publishers is in its train split.",
            "corpus/labels.csv",
            f"find-bench corpus corpus --split {split}",
        )
    if {f"sample/{id}" for id in ids} <= _sample_paths():
        description = "The images are from find-hf's sample: generators of 2022 beside ImageNet photographs."
        return Origin(description, "data/sample", "find-bench sample data")
    if HUB_DATA.fullmatch(board.header.data):
        return Origin("The images are from that data set on the Hugging Face Hub.", board.header.data)
    return Origin("The images are a data set that this board's author has.", board.header.data)


def about(board: Board) -> str:
    """The data, and which detectors are not independent of this tool."""
    ours = [m.detector.name for m in board.measurements if m.detector.training_record]
    names = " and ".join(", ".join(name for name in shipped_names() if name in ours).rsplit(", ", 1))
    return origin(board).description + f" find-hf, which made these tables, also makes {names}." * bool(names)


def commands(board: Board) -> Iterator[tuple[str, list[str]]]:
    """Each step in words, with its commands. The words in capitals are the reader's own."""
    found, header = origin(board), board.header
    if found.fetch:
        yield "Fetch the images.", [found.fetch]
    sizes = {"--test-part": header.test_part, "--max-test-samples": header.max_test_samples}
    images = ["--data", found.data, *(f"--test-on={subset}" for subset in board.test_subsets)]
    images += [f"{option}={size}" for option, size in sizes.items() if size]
    tracks = [track for track in board.tracks if track in TRACKS]

    def lines(command: str, *options: str) -> list[str]:
        own = ["find-bench", *command.split(), "--name", "NAME", "--output", "mine", *images, *options]
        return [join([*own, f"--trained-on={subset}"]) for subset in board.train_subsets or ["TRAINING_DATA"]]

    each = " Use the model that trained on each line's subset." * (len(board.train_subsets) > 1)
    models = "MODEL is a classifier's folder or Hub id, or FILE.py:FUNCTION. Such a function returns a callable that"
    models += " takes a list of Pillow images and returns their scores, from 0 to 1."
    yield f"Score them. {models}{each}", lines("run --model MODEL", *(f"--track={track}" for track in tracks))
    if "raw" in tracks:
        yield "Or enter a CSV file with the columns path and score.", lines("import SCORES.csv", "--track=raw")


@cache
def _corpus_splits() -> dict[str, str]:
    return {corpus.path_of(row, "images"): row["split"] for row in read_manifest(corpus.MANIFEST)}


@cache
def _sample_paths() -> set[str]:
    return {row["path"] for row in read_manifest(sample.MANIFEST)}
