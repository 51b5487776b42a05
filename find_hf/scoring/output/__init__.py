"""`detect --output`: a file of rows that a later run can continue.

Rows are appended to a journal as they come, and those that were replaced are taken out when the run ends. A JSON Lines
or CSV file is its own journal. A Parquet file cannot be appended to, so it is written from its journal at the end.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from ...disk.atomic import flush, mode_of, replacing
from ...disk.locking import locked
from ...errors import ImageError, UsageError
from ...sources.items import Item
from ..assessment import Assessment
from ..rows import ROW_FORMATS
from .journal import add_parts_column, lacks_parts, rows_in
from .ledger import PROOF_BYTES, Ledger
from .record import Record

_SECONDS_BETWEEN_SYNCS = 5


class OutputFile:
    """`rows` is empty until `writing` has read what an earlier run left."""

    def __init__(self, path: Path) -> None:
        suffix = path.suffix.lower()
        if suffix not in (".jsonl", ".csv", ".parquet"):
            raise UsageError(f"--output takes the name of a .jsonl, .csv or .parquet file, not {path}.")
        if os.path.lexists(path) and not path.is_file():
            raise UsageError(f"{path} is not a regular file.")
        self.path, self._is_parquet = path, suffix == ".parquet"
        self._format = "csv" if suffix == ".csv" else "jsonl"
        self._header = ROW_FORMATS[self._format].header.encode()
        self._journal = path.with_name(f"{path.name}.unfinished") if self._is_parquet else path
        self._record_path = path.with_name(f"{path.name}.scan.json")
        self._lock_path, self._proofs_path = (path.with_name(f".{path.name}.{end}") for end in ("lock", "states"))
        self.own_files = [path, self._journal, self._record_path, self._lock_path, self._proofs_path]
        self.rows = Ledger()

    @contextmanager
    def writing(self, record: Record, visited: Iterable[str] = ()) -> Iterator[None]:
        """The file is complete once the block ends without an error. By then `visited` names the files read."""
        with locked(self._lock_path, refusing=self.path):
            kept = self._resume(record)
            with self._appending(self._journal, kept) as self._file, self._open_proofs(bool(kept)) as self._proofs:
                self._file.write(b"" if kept else self._header)
                self._synced = time.monotonic()
                try:
                    yield
                except BaseException:
                    with suppress(OSError):
                        self._tidy()
                    raise
                self.rows.drop_unseen(visited)
                self._tidy()
            if self._is_parquet:
                from .parquet import write_parquet

                write_parquet(self.path, self._journal, self._record)
                self._journal.unlink()
                self._record_path.unlink()

    def add(self, item: Item, result: Assessment | ImageError) -> None:
        """Does nothing for an address that this run has dealt with."""
        if self.rows.is_seen(item.address):
            return
        score, label = (result.score, result.label) if isinstance(result, Assessment) else (None, None)
        if score is not None and not self._record.first_row:
            self._record.first_row = (item.address, score)
            self._record.save(self._record_path, self.path)
        start = self._file.tell()
        self._file.write(f"{ROW_FORMATS[self._format].row(item.address, result)}\n".encode())
        self._file.flush()
        self.rows.put(item.address, score, label, (start, self._file.tell()), seen=True)
        if isinstance(result, Assessment):
            self._proofs.write(self.rows.proof(item.state, result.score, result.label))
            self._proofs.flush()
        if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def _appending(self, path: Path, kept: int) -> IO[bytes]:
        path.touch(mode_of(self.path) or 0o666)
        file = path.open("rb+")
        file.seek(file.truncate(kept))
        return file

    def _open_proofs(self, has_rows: bool) -> IO[bytes]:
        size = self._proofs_path.stat().st_size if has_rows and self._proofs_path.exists() else 0
        file = self._appending(self._proofs_path, size - size % PROOF_BYTES)
        file.seek(0)
        self.rows.add_proofs(iter(partial(file.read, PROOF_BYTES), b""))
        return file

    def _tidy(self) -> None:
        """Leaves in the journal the rows that the ledger has, and closes it."""
        self._file.close()
        if sum(end - start for start, end in self.rows.spans()) == self._journal.stat().st_size - len(self._header):
            return flush(self._journal)
        self._record.first_row = self.rows.first_scored()
        self._record.save(self._record_path, self.path)
        with replacing(self._journal.resolve()) as tidy, tidy.open("wb") as new, self._journal.open("rb") as old:
            new.write(self._header)
            for start, end in self.rows.spans():
                old.seek(start)
                new.write(old.read(end - start))

    def _resume(self, wanted: Record) -> int:
        """Returns how many bytes of the journal hold whole rows. Nothing is changed in a file that is refused."""
        stored = Record.load(self._record_path) if self._record_path.exists() else None
        if self._is_parquet and _has_content(self.path):
            from .parquet import record_in, write_journal

            finished = record_in(self.path)
            finished.check_continues_as(wanted, self.path)
            if not _has_content(self._journal):
                (stored := finished).save(self._record_path, self.path)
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
            if lacks_parts(self._journal):
                add_parts_column(self._journal)
                kept = self._read_journal(stored)
            wanted.first_row = self.rows.first_scored()
            wanted.commits, wanted.streams = stored.commits | wanted.commits, stored.streams | wanted.streams
        wanted.save(self._record_path, self.path)
        return kept

    def _check_streams(self, stored: Record, wanted: Record) -> None:
        """Whatever comes through a pipe has one name. Its first image tells a changed stream from another one."""
        for name, start in wanted.streams.items():
            if self.rows.has_scores(name) and not (start and start == stored.streams.get(name)):
                raise UsageError(
                    f"{self.path} already has rows from {name}, which may have held other images. To continue, give "
                    "the same input, as the first path. Otherwise choose another --output."
                )

    def _read_journal(self, record: Record) -> int:
        kept, first_is_there = 0, not record.first_row
        for row, end in rows_in(self._journal, self._format):
            self.rows.put(row["path"], row.get("score"), row.get("label"), (kept or len(self._header), end), seen=False)
            kept = end
            if record.first_row and row.get("score") == record.first_row[1]:
                first_is_there |= os.path.normpath(row["path"]) == os.path.normpath(record.first_row[0])
        if self.rows.first_scored() and not first_is_there:
            raise UsageError(
                f"{self._journal} no longer holds the rows that its scan wrote. Choose another --output, or delete it."
            )
        return kept


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
