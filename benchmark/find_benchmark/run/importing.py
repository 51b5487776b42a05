"""Scores that were made elsewhere, by `find-hf detect` or as a CSV file with the columns `path` and `score`."""

import hashlib
import json
import logging
import math
import os
import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from find_hf.data import Purpose, printable, read_spreadsheet
from find_hf.errors import ImageError, UsageError, one_line
from find_hf.scoring import LazySource, unescaped
from find_hf.sources import INSIDE

from .header import DetectorInfo
from .plan import Plan
from .runnable import RunnableDetector

logger = logging.getLogger(__name__)


class _NoScores:
    """For the rows with an empty score. The run accepts that only of a file that cannot be read."""

    def score_many(self, images: Iterable[LazySource]) -> Iterator[float | ImageError]:
        return (ImageError("its score is empty") for _ in images)


def imported(file: Path, name: str, plan: Plan, data: Path) -> RunnableDetector:
    """Every image that the plan tests must have one row. Rows for the rest of the data are passed over.

    A row names an image by its id, or by its address from here, from the file's folder or from the data's.
    """
    by_id: dict[str, set[tuple[str, str]]] = defaultdict(set)
    by_address: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for images in (test.images for group in plan.tests for test in group):
        for id, content, address in zip(
            images.ids, images.digests, images.store.addresses(images.positions), strict=True
        ):
            by_id[_plain(id)].add((id, content))
            by_address[_resolved(address)].add((id, content))
    folders = [Path(), file.parent, data if data.is_dir() else data.parent]

    paths: Counter[str] = Counter()
    scores: dict[tuple[str, str], float] = {}
    named, invalid, ambiguous, extra = set(), [], [], {}
    for line, path, text in _rows(file):
        paths[plain := _plain(path)] += 1
        addresses = [_resolved(spelling, folder) for folder in folders for spelling in (path, unescaped(path))]
        found = by_id.get(plain) or next(filter(None, map(by_address.get, addresses)), set())
        if len(found) > 1 and plain in by_id:
            ambiguous.append(plain)
        elif not found:
            extra[plain] = any(
                "://" in address or os.path.lexists(address.partition(INSIDE)[0]) for address in addresses
            )
        named |= found
        if text and not 0 <= (score := _number(text)) <= 1:
            invalid.append(f"{text} on line {line}")
        elif text:
            scores |= dict.fromkeys(found, score)
    purposes: tuple[Purpose, ...] = () if all(extra.values()) else ("test", "val", "train")
    parts = (part for purpose in purposes for parts in plan.data.chosen(purpose).values() for part in parts)
    elsewhere = {_plain(id) for part in parts for id in part.ids}
    problems = {
        "Scores that are no number from 0 to 1": invalid,
        "Repeated paths": [path for path, count in paths.items() if count > 1],
        "Paths that several images share, so name those by shard and row as find-hf detect does": ambiguous,
        "Unknown paths, which must start from --data or from this folder": [
            path for path, exists in extra.items() if not exists and path not in elsewhere
        ],
        "Missing test images": [path for path, images in by_id.items() if not images <= named],
    }
    if faults := [f"{what} ({len(items)}): {_some(items)}" for what, items in problems.items() if items]:
        raise UsageError("\n".join([f"{file} does not fit the data.", *faults]))
    if extra:
        logger.info("Passed over %d rows for images that are not tested.", len(extra))
    by_content = sorted((content, score) for (_, content), score in scores.items())
    fingerprint = hashlib.sha256(json.dumps(by_content).encode()).hexdigest()
    detector = DetectorInfo(name=name, kind="model", source="imported", weights_sha256=fingerprint)
    return RunnableDetector(detector, "own", lambda _: _NoScores(), scores)


def _rows(file: Path) -> list[tuple[int, str, str]]:
    """Each row's number, path and score."""
    if (suffix := file.suffix.lower()) not in (".jsonl", ".parquet"):
        return [(line, row["path"], row["score"]) for line, row in read_spreadsheet(file, ["path", "score"])]
    try:
        if suffix == ".parquet":
            rows = pq.read_table(file, columns=["path", "score"]).to_pylist()
        else:
            rows = [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
        return [(n, str(r["path"]), "" if r.get("score") is None else str(r["score"])) for n, r in enumerate(rows, 1)]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{file} must have rows with a path and a score, as find-hf detect writes: {error}") from None


def _resolved(address: str, folder: Path = Path()) -> str:
    file, inside, member = address.partition(INSIDE)
    return address if "://" in file else os.path.realpath(folder / file) + inside + printable(member)


def _plain(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))


def _number(text: str) -> float:
    """A score has no thousands, so a comma in it is a decimal comma."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _some(items: Sequence[str]) -> str:
    return ", ".join(map(one_line, items[:10])) + (" and more" if len(items) > 10 else "")
