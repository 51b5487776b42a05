"""Reading stored results from folders and files, so that each cell counts once. Every table starts here."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from find_hf.errors import UsageError

from . import reruns, version_1
from .header import SCORES_FOLDER, Header
from .image_scores import Result
from .score_files import read_file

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

    Of two for the same cell the first is kept, unless it names training data that was corrected since.
    """
    cells: dict[str, Result] = {}
    current = reruns.without_replaced(version_1.joined_to_later(list(results)))
    for result in _with_newest_names(_with_newest_training(reruns.marked(current))):
        cells.setdefault(result.header.key, result)
    return list(cells.values())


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
    data = {header.data_id: header.data for header in headers if header.created}
    subsets = {(header.data_id, header.subset_id): header.test_subset for header in headers}
    renamed = {(h.data_id, h.test_subset): subsets[h.data_id, h.subset_id] for h in headers}
    for result in results:
        header, detector = result.header, result.header.detector
        if detector.kind == "method" and (name := renamed.get((header.data_id, detector.train_subset))):
            detector = detector.model_copy(update={"train_subset": name})
        names = {
            "detector": detector,
            "data": data.get(header.data_id, header.data),
            "test_subset": subsets[header.data_id, header.subset_id],
        }
        yield replace(result, header=header.model_copy(update=names))
