"""Reading stored results from folders and files, so that each cell counts once. Every table starts here."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from find_hf.errors import UsageError

from .header import SCORES_FOLDER, DetectorInfo, Header, digest, slug
from .score_files import Columns, ImageScore, Result, read_file, write_result

__all__ = [
    "SCORES_FOLDER",
    "Columns",
    "DetectorInfo",
    "Header",
    "ImageScore",
    "Result",
    "combine",
    "digest",
    "files_in",
    "read_results",
    "slug",
    "stored_results",
    "write_result",
]

# The fields of a detector that --trained-on sets.
_TRAINING = {"kind", "train_subset", "train_data", "train_generators"}


def read_results(*sources: Path) -> list[Result]:
    """The results in these output folders and packed files together."""
    found = []
    for source in sources:
        if not (results := stored_results(source)):
            raise UsageError(
                f"{source} holds no results. Name the --output folder of a find-bench run, or a file of packed scores."
            )
        found += results
    return combine(found)


def stored_results(source: Path) -> list[Result]:
    """All that a folder or file holds, as it was written, oldest first."""
    results = (result for path in files_in(source) for result in read_file(path))
    return sorted(results, key=lambda result: result.header.created)


def files_in(source: Path) -> list[Path]:
    paths = [source] if source.is_file() else sorted((source / SCORES_FOLDER).rglob("[!.]*"))
    return [path for path in paths if path.suffix in (".jsonl", ".parquet")]


def combine(results: Iterable[Result]) -> list[Result]:
    """One result for each cell, with the newest names of its data and subset, and of what its detector trained on.

    Of two for the same cell the first is kept, unless it is of version 1 or names outdated training data.
    """
    cells: dict[str, Result] = {}
    named = _with_newest_names(_with_newest_training(list(_by_content(list(results)))))
    for result in sorted(named, key=lambda result: result.header.format_version == 1):
        cells.setdefault(result.header.key, result)
    return list(cells.values())


def _by_content(results: list[Result]) -> Iterator[Result]:
    """Version 1 has no hashes of content. Its results take them from a later result on the very same files."""
    later = {result.header.listing: result for result in reversed(results) if result.header.format_version > 1}
    for result in results:
        header = result.header
        if header.data_revision == header.listing and (known := later.get(header.listing)):
            hashes = known.header.model_dump(include={"data_id", "subset_id", "data_revision"})
            yield Result(result.path, header.model_copy(update=hashes), partial(_with_scores, known, result))
        else:
            yield result


def _with_scores(images: Result, scores: Result) -> pa.Table:
    table, own = images.table(), scores.table()
    for name in ("score", "error"):
        table = table.set_column(table.schema.get_field_index(name), name, own[name])
    return table


def _with_newest_training(results: list[Result]) -> list[Result]:
    """Users add and correct --trained-on, and the detector must stay one row. Results that are corrected come last."""

    def identity(header: Header) -> tuple[str, ...]:
        return header.data_id, header.detector.name, header.detector.scorer

    headers = sorted((result.header for result in results), key=lambda header: header.created)
    newest = {
        identity(header): header.detector for header in headers if header.created and header.detector.came_finished
    }
    current, corrected = [], []
    for result in results:
        header, detector = result.header, result.header.detector
        training = newest.get(identity(header), detector).model_dump(include=_TRAINING)
        if not detector.came_finished or training == detector.model_dump(include=_TRAINING):
            current.append(result)
        else:
            header = header.model_copy(update={"detector": detector.model_copy(update=training)})
            corrected.append(replace(result, header=header))
    return current + corrected


def _with_newest_names(results: list[Result]) -> Iterator[Result]:
    headers = sorted((result.header for result in results), key=lambda header: header.created)
    dated = [header for header in headers if header.created]
    data = {header.data_id: header.data for header in dated}
    subsets = {(header.data_id, header.subset_id): header.test_subset for header in dated}
    renamed = {(h.data_id, h.test_subset): subsets.get((h.data_id, h.subset_id), h.test_subset) for h in headers}
    for result in results:
        header, detector = result.header, result.header.detector
        if detector.kind == "method" and (name := renamed.get((header.data_id, detector.train_subset))):
            detector = detector.model_copy(update={"train_subset": name})
        names = {
            "detector": detector,
            "data": data.get(header.data_id, header.data),
            "test_subset": subsets.get((header.data_id, header.subset_id), header.test_subset),
        }
        yield replace(result, header=header.model_copy(update=names))
