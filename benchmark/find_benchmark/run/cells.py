"""Scoring cells over all processes, resumably. A detector sees each image once on a track."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, tee
from pathlib import Path

import numpy as np
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object
from pydantic import ValidationError
from tqdm import tqdm

from find_hf.data import ImageSet
from find_hf.errors import ImageError, UsageError
from find_hf.images import open_image

from .header import Header
from .image_scores import ImageScore
from .results import Result
from .runnable import RunnableDetector
from .testsets import TestSet
from .track_files import TrackFiles

logger = logging.getLogger(__name__)

# Each process scores this many images between two writes.
CHUNK = 64


def score_cell(
    runnable: RunnableDetector,
    test: TestSet,
    header: Header,
    stored: Iterable[Result],
    unfinished: Path,
    files: TrackFiles,
) -> list[ImageScore]:
    """The cell's rows. Scores come from `stored` results, then from what a killed run left, then from the detector."""
    state, rows = PartialState(), unscored_rows(test.images)
    if state.is_main_process:
        known = _by_image(_unfinished_scores(unfinished)) | reusable_scores(header, stored)
        for row in rows:
            row.score = runnable.given.get((row.id, row.content), known.get((row.label, row.content)))
    (missing,) = broadcast_object_list([[at for at, row in enumerate(rows) if row.score is None]])
    if not missing:
        return rows

    mine = np.array(missing[state.process_index :: state.num_processes], dtype=int)
    outcomes = zip(mine.tolist(), _outcomes(runnable, test, test.images.select(mine), files), strict=True)
    name = f"{header.detector.title} → {header.test_subset}, {header.track}"
    with tqdm(desc=name, total=len(missing), unit="image", disable=not state.is_main_process) as bar:
        for _ in range(0, len(missing), CHUNK * state.num_processes):
            scored = gather_object(list(islice(outcomes, CHUNK)))
            for at, outcome in scored:
                rows[at] = rows[at].model_copy(update=outcome)
            if state.is_main_process:
                with unfinished.open("a", encoding="utf-8", newline="\n") as file:
                    file.writelines("\n" + rows[at].line().rstrip() for at, _ in scored)
                bar.update(len(scored))
    return rows


def unscored_rows(images: ImageSet) -> list[ImageScore]:
    generators = np.where(images.shared, "", images.generators)
    columns = (images.ids, images.labels, images.digests, generators, images.kinds, images.groups, images.shared)
    return [
        ImageScore(id=id, label=label, content=content, generator=own, kind=kind, group=group, shared=shared)
        for id, label, content, own, kind, group, shared in zip(*(column.tolist() for column in columns), strict=True)
    ]


def reusable_scores(header: Header, stored: Iterable[Result]) -> dict[tuple[int, str], float]:
    """What the same weights gave on the same track, by label and hash. An error is never reused."""
    same = (result for result in stored if _conditions(result.header) == _conditions(header) and result.is_whole())
    return _by_image(row for result in same for row in result.rows())


def _conditions(header: Header) -> tuple[object, ...]:
    return header.detector.scorer, header.precision, header.track, header.crop


def _by_image(rows: Iterable[ImageScore]) -> dict[tuple[int, str], float]:
    return {(row.label, row.content): row.score for row in rows if row.score is not None}


def _unfinished_scores(path: Path) -> Iterator[ImageScore]:
    """The scores of a killed run, without a line that it was still writing."""
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValidationError):
            yield ImageScore.model_validate_json(line)


def _outcomes(
    runnable: RunnableDetector, test: TestSet, images: ImageSet, files: TrackFiles
) -> Iterator[dict[str, object]]:
    """A failure is stored as the file's only if reading the file alone fails too. Any other stops the run."""
    rows, to_score = tee(images)
    sources = (partial(files.get, test, row, content) for row, content in zip(to_score, images.digests, strict=True))
    results = runnable.load(test.track).score_many(sources)
    for row, result in zip(rows, results, strict=True):
        if not isinstance(result, ImageError):
            yield {"score": result}
            continue
        try:
            open_image(test.track.apply(row, test.crop))
        except ImageError as error:
            logger.warning("%r has no score: %s", row["id"], error)
            yield {"error": str(error)}
        else:
            raise UsageError(f"{runnable.info.title} has no score for {row['id']!r}, which is intact: {result}.")
