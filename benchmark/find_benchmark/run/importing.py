"""Scores that were made elsewhere, as a CSV file with the columns `path` and `score`."""

import hashlib
import json
import logging
import math
import posixpath
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from find_hf.data.catalog import Purpose
from find_hf.data.spreadsheet import read_spreadsheet
from find_hf.errors import ImageError, UsageError, one_line
from find_hf.scoring.detector import LazySource

from .header import DetectorInfo
from .plan import Plan
from .runnable import RunnableDetector

logger = logging.getLogger(__name__)


class _NoScores:
    """For the rows with an empty score. The run accepts that only of a file that cannot be read."""

    def score_many(self, images: Iterable[LazySource]) -> Iterator[float | ImageError]:
        return (ImageError("its score is empty") for _ in images)


def imported(file: Path, name: str, plan: Plan) -> RunnableDetector:
    """Every image that the plan tests must have one row. Rows for the rest of the data are passed over."""
    tests = [test.images for group in plan.tests for test in group]
    ids = {_plain(id): id for images in tests for id in images.ids}
    contents = {id: content for images in tests for id, content in zip(images.ids, images.digests, strict=True)}
    paths: Counter[str] = Counter()
    scores, invalid = {}, []
    for line, row in read_spreadsheet(file, ["path", "score"]):
        paths[path := _plain(row["path"])] += 1
        if row["score"] and not 0 <= (score := _number(row["score"])) <= 1:
            invalid.append(f"{row['score']} on line {line}")
        elif row["score"] and path in ids:
            scores[ids[path]] = score
    extra = [path for path in paths if path not in ids]
    purposes: tuple[Purpose, ...] = ("test", "val", "train") if extra else ()
    elsewhere = {
        _plain(id) for purpose in purposes for images in plan.data.subsets(purpose).values() for id in images.ids
    }
    problems = {
        "Scores that are no number from 0 to 1": invalid,
        "Repeated paths": [path for path, count in paths.items() if count > 1],
        "Unknown paths, which must be relative to --data": [path for path in extra if path not in elsewhere],
        "Missing test images": [path for path in ids if path not in paths],
    }
    if found := [f"{what} ({len(items)}): {_some(items)}" for what, items in problems.items() if items]:
        raise UsageError("\n".join([f"{file} does not fit the data.", *found]))
    if extra:
        logger.info("Passed over %d rows for images that are not tested.", len(extra))
    by_content = sorted((contents[id], score) for id, score in scores.items())
    fingerprint = hashlib.sha256(json.dumps(by_content).encode()).hexdigest()
    detector = DetectorInfo(name=name, kind="model", source="imported", weights_sha256=fingerprint)
    return RunnableDetector(detector, "own", lambda _: _NoScores(), scores)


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
