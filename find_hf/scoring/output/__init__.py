"""`detect --output`: a file of rows that a later run can continue.

Rows are appended to a journal as they come. A JSON Lines or CSV file is its own journal. A Parquet file cannot be
appended to, so it is written from its journal when the scan ends.
"""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...disk.locking import locked
from ...errors import ImageError, UsageError
from ...sources.pathset import PathSet
from ..assessment import Assessment
from ..rows import ROW_FORMATS
from .journal import rows_in
from .record import Record

_SECONDS_BETWEEN_SYNCS = 5


class OutputFile:
    """Attributes:
    done: The paths that have a row.
    counts: How many rows have each label. None counts the errors.
    """

    def __init__(self, path: Path) -> None:
        suffix = path.suffix.lower()
        if suffix not in (".jsonl", ".csv", ".parquet"):
            raise UsageError(f"--output takes the name of a .jsonl, .csv or .parquet file, not {path}.")
        if os.path.lexists(path) and not path.is_file():
            raise UsageError(f"{path} is not a regular file.")
        self.path, self._is_parquet = path, suffix == ".parquet"
        self._format = "csv" if suffix == ".csv" else "jsonl"
        self._journal = path.with_name(f"{path.name}.unfinished") if self._is_parquet else path
        self._record_path = path.with_name(f"{path.name}.scan.json")
        self._lock_path = path.with_name(f".{path.name}.lock")
        self.own_files = [path, self._journal, self._record_path, self._lock_path]
        self.done = PathSet()
        self.counts: Counter[str | None] = Counter()

    @contextmanager
    def writing(self, record: Record) -> Iterator[None]:
        """Reads the rows that an earlier run left. The file is complete once the block ends without an error."""
        with locked(self._lock_path, refusing=self.path):
            kept = self._resume(record)
            with self._journal.open("ab") as self._file:
                self._file.truncate(kept)
                self._file.write(b"" if kept else ROW_FORMATS[self._format].header.encode())
                self._synced = time.monotonic()
                yield
                self._file.flush()
                os.fsync(self._file.fileno())
            if self._is_parquet:
                from .parquet import write_parquet

                write_parquet(self.path, self._journal, self._record)
                self._journal.unlink()
                self._record_path.unlink()

    def add(self, path: str, result: Assessment | ImageError) -> None:
        """Does nothing for a path that has a row."""
        if not self.done.add(path):
            return
        label = None
        if isinstance(result, Assessment):
            if self.counts.total() == self.counts[None]:
                self._record.first_row = (path, result.score)
                self._record.save(self._record_path)
            label = result.label
        self.counts[label] += 1
        self._file.write(f"{ROW_FORMATS[self._format].row(path, result)}\n".encode())
        self._file.flush()
        if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def _resume(self, wanted: Record) -> int:
        """Returns how many bytes of the journal hold whole rows. Nothing is changed in a file that is refused."""
        stored = Record.load(self._record_path) if self._record_path.exists() else None
        if self._is_parquet and _has_content(self.path):
            from .parquet import record_in, write_journal

            finished = record_in(self.path)
            finished.check_continues_as(wanted, self.path)
            if not _has_content(self._journal):
                (stored := finished).save(self._record_path)
                write_journal(self._journal, self.path)
        kept, self._record = 0, wanted
        if _has_content(self._journal):
            if stored is None:
                raise UsageError(
                    f"{self._journal} exists, and is not the output of a scan: {self._record_path.name} is not beside "
                    "it. Choose another --output, or delete it."
                )
            stored.check_continues_as(wanted, self._journal)
            kept = self._read_journal(stored)
            self._check_streams(stored, wanted)
            wanted.first_row = stored.first_row
            wanted.commits, wanted.streams = stored.commits | wanted.commits, stored.streams | wanted.streams
        wanted.save(self._record_path)
        return kept

    def _check_streams(self, stored: Record, wanted: Record) -> None:
        """Whatever comes through a pipe has the same name, so only its content tells a repeat from something new."""
        for name, start in wanted.streams.items():
            if name in stored.streams and self.counts and not (start and start == stored.streams[name]):
                raise UsageError(
                    f"{self.path} already has rows from {name}, which may have held other images. To continue, give "
                    "the same input, as the first path. Otherwise choose another --output."
                )

    def _read_journal(self, record: Record) -> int:
        kept, first_is_there = 0, False
        for row, kept in rows_in(self._journal, self._format):  # noqa: B007
            self.done.add(row["path"])
            self.counts[row.get("label")] += 1
            if record.first_row and row.get("score") == record.first_row[1]:
                first_is_there |= os.path.normpath(row["path"]) == os.path.normpath(record.first_row[0])
        if self.counts.total() > self.counts[None] and not first_is_there:
            raise UsageError(
                f"{self._journal} no longer holds the rows that its scan wrote. Choose another --output, or delete it."
            )
        return kept


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
