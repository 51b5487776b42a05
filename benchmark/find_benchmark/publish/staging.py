"""The files of a push: the results that the repository lacks, packed, and the tables of all results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from ..analysis.boards import measure
from ..report import Choice, Whereabouts, render
from ..run.header import SCORES_FOLDER, digest, slug
from ..run.results import Result, combine, stored_results
from ..run.score_files import write_packed

T = TypeVar("T")

# One method's whole GenImage matrix on two tracks has 1.6 million.
ROWS_IN_A_FILE = 2_000_000
_TABLES = {"md": "markdown", "csv": "csv", "json": "json", "tex": "latex", "html": "html"}
_GENERATED = "<!-- Written by find-bench push. Delete this line to keep your own changes to this file. -->"
_DATASET_CARD = f"""---
pretty_name: Generated-image detection leaderboard
tags: [leaderboard, find-hf]
configs:
- config_name: default
  data_files: leaderboard.csv
---
{_GENERATED}

# Generated-image detection leaderboard

`{SCORES_FOLDER}/` holds each detector's score for each test image, and no images. Every table is computed from those
files: download this repository and run `find-bench table` on it. Add results with `find-bench push`.

"""
_SPACE_CARD = (
    f"---\ntitle: Generated-image detection leaderboard\nsdk: static\napp_file: index.html\n---\n{_GENERATED}\n"
)


def stage_dataset(results: Sequence[Result], whereabouts: Whereabouts, theirs: Path | None, folder: Path) -> list[Path]:
    """The new score files, then the tables. A file is named after the results in it, so it never replaces another."""
    published = stored_results(theirs) if theirs else []
    known = {result.path for result in published}
    new = defaultdict(list)
    for result in combine([*published, *results]):
        if result.path not in known:
            new[slug(result.header.detector.name)].append(result)
    files = []
    for detector, own in new.items():
        for part in in_parts(own, lambda result: result.header.images, ROWS_IN_A_FILE):
            name = digest(sorted((result.header.key, result.header.created) for result in part))
            files.append(folder / SCORES_FOLDER / detector / f"{name}.parquet")
            write_packed(files[-1], part)
    cells = measure(combine([*published, *stored_results(folder)]))
    choice = Choice(whereabouts=whereabouts)
    tables = {f"leaderboard.{suffix}": render(cells, format, choice) for suffix, format in _TABLES.items()}
    if not _has_own_card(theirs):
        tables["README.md"] = _DATASET_CARD + tables["leaderboard.md"]
    return files + _write(folder, tables)


def stage_space(dataset: Path, theirs: Path | None, folder: Path) -> list[Path]:
    texts = {"index.html": (dataset / "leaderboard.html").read_text(encoding="utf-8")}
    # The Hub gives a new Space a card that already says `sdk: static`.
    if not _has_own_card(theirs):
        texts["README.md"] = _SPACE_CARD
    return _write(folder, texts)


def in_parts(items: Iterable[T], size: Callable[[T], int], limit: int, most: int | None = None) -> Iterator[list[T]]:
    """Runs of at most `most` items whose sizes add up to at most `limit`. A larger item goes alone."""
    part: list[T] = []
    total = 0
    for item in items:
        if part and (total + size(item) > limit or len(part) == most):
            yield part
            part, total = [], 0
        part.append(item)
        total += size(item)
    if part:
        yield part


def _has_own_card(repository: Path | None) -> bool:
    card = repository / "README.md" if repository else None
    return card is not None and card.exists() and _GENERATED.encode() not in card.read_bytes()


def _write(folder: Path, texts: dict[str, str]) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
    return [folder / name for name in texts]
