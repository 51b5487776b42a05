"""A run's output folder, which independent jobs may share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from accelerate import PartialState
from accelerate.utils import broadcast_object_list

from find_hf.disk import only_run_in
from find_hf.errors import UsageError

from . import version_1
from .header import Header, digest
from .image_scores import ImageScore
from .reruns import without_replaced
from .results import Result, combine, files_in
from .score_files import read_file, write_result
from .testsets import TestSet


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.models = path, path / "models"
        self._files: dict[Path, list[Result]] = {}

    def stored(self) -> list[Result]:
        """The results that are there now and can stand for a cell of a run, oldest first."""
        return self._read()[1]

    def reusable(self, test: TestSet) -> list[Result]:
        """The results that may hold scores of these images."""
        old, later = self._read()
        same_files = (result for result in old if result.header.listing == test.fields["listing"])
        return [*(version_1.reusable(result, test.images) for result in same_files), *later]

    def finished(self, headers: Iterable[Header]) -> dict[str, Result]:
        """Those of these cells that are whole, and that tables show under these names, by key."""
        names = {header.key: _names(header) for header in headers}
        return {
            key: result
            for result in combine(self.stored())
            if names.get(key := result.header.key) == _names(result.header) and result.is_whole()
        }

    def shown_for(self, headers: Sequence[Header]) -> list[Result]:
        """The finished ones. Where a job that began later has replaced this run's results, that job's."""
        finished = self.finished(headers)
        gone = {(h.detector.name, h.test) for h in headers if h.detector.run_started and h.key not in finished}
        others = (r for r in combine(self.stored()) if (r.header.detector.name, r.header.test) in gone)
        return [*finished.values(), *others]

    def start_time(self) -> str:
        """For a new run: after that of any stored one, also if that machine's clock was ahead."""
        times = {result.header.detector.run_started for result in self.stored()} - {""}
        after = (datetime.fromisoformat(time) + timedelta(microseconds=1) for time in times)
        return max([datetime.now(UTC), *after]).isoformat(timespec="microseconds")

    def delete_replaced(self) -> None:
        stored = self.stored()
        for path in {result.path for result in stored} - {result.path for result in without_replaced(stored)}:
            if path.suffix == ".jsonl":
                path.unlink(missing_ok=True)

    def write(self, header: Header, rows: Iterable[ImageScore]) -> Result:
        """A file of the same cell is written over only if it is damaged, or to bring back or correct its names."""
        header = header.model_copy(update={"created": datetime.now(UTC).isoformat(timespec="microseconds")})
        key = header.key
        same = (result for result in self.stored() if result.path.suffix == ".jsonl" and result.header.key == key)
        damaged = (result.path for result in same if not result.is_whole())
        path = next(damaged, self.path / header.file_name(digest([key, header.data, header.test_subset])))
        self._files.pop(path, None)
        return write_result(path, header, (row.line() for row in rows))

    @contextmanager
    def claim(self, work: object) -> Iterator[Path | None]:
        """A scratch folder for this piece of work, or None while another job has it. A killed job's claims end."""
        scratch: Path | None = self.path / ".work" / digest(work)
        with ExitStack() as held:
            try:
                held.enter_context(only_run_in(self.path / ".work" / digest(work), PartialState().is_main_process))
            except UsageError:
                scratch = None
            yield broadcast_object_list([scratch])[0]

    def _read(self) -> tuple[list[Result], list[Result]]:
        self._files = {path: self._files.get(path) or read_file(path) for path in files_in(self.path)}
        results = (result for results in self._files.values() for result in results)
        return version_1.split(sorted(results, key=lambda result: result.header.created))


def _names(header: Header) -> tuple[str, ...]:
    return header.data, header.test_subset, header.detector.train_data
