"""A run's output folder, which independent jobs may share. Nothing finished in it is ever replaced."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from accelerate import PartialState
from accelerate.utils import broadcast_object_list

from find_hf.disk.locking import only_run_in
from find_hf.errors import UsageError

from .results import Header, ImageScore, Result, combine, digest, files_in, write_result
from .score_files import read_file


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.models = path, path / "models"
        self._files: dict[Path, list[Result]] = {}

    def stored(self) -> list[Result]:
        """All results that are there now, oldest first."""
        self._files = {path: self._files.get(path) or read_file(path) for path in files_in(self.path)}
        return sorted((r for results in self._files.values() for r in results), key=lambda r: r.header.created)

    def finished(self, headers: Iterable[Header]) -> dict[str, Result]:
        """Those of these cells that are whole, and that tables show under these names, by key."""
        names = {header.key: _names(header) for header in headers}
        return {
            key: result
            for result in combine(self.stored())
            if names.get(key := result.header.key) == _names(result.header)
            and result.header.format_version > 1
            and result.is_whole()
        }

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


def _names(header: Header) -> tuple[str, ...]:
    return header.data, header.test_subset, header.detector.train_data
