"""Which rows an output file has, and which of them still hold. It is kept in a temporary database, not in memory."""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any

import xxhash

from ...sources.items import INSIDE, STDIN, STDIN_NAME, File

PROOF_BYTES = 8
_OF_FILE = "(key = :file OR key >= :start AND key < :end)"


class Ledger:
    """A *proof* is a hash which says that this release gave an image in some state some score and label.

    A row holds while it has a proof for its image's present state. An error has none, so it is tried again.
    A row is *seen* once this run has written it, or has found that it holds.
    """

    def __init__(self) -> None:
        self._release = version("find-hf")
        self._database = sqlite3.connect("", check_same_thread=False)
        self._run = self._database.execute
        self._run("CREATE TABLE rows (key BLOB UNIQUE, address BLOB, score, label, start, end, seen)")
        self._run("CREATE TABLE proofs (proof BLOB PRIMARY KEY) WITHOUT ROWID")

    def put(self, address: str, score: float | None, label: str | None, span: tuple[int, int], seen: bool) -> None:
        """A later row of an address takes the earlier one's place. `span` is where it lies in the journal."""
        self._run(
            "INSERT INTO rows VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE "
            "SET (address, score, label, start, end, seen) = (?2, ?3, ?4, ?5, ?6, ?7)",
            [_key(address), _bytes(address), score, label, *span, seen],
        )

    def proof(self, state: str, score: float, label: str) -> bytes:
        return xxhash.xxh3_64_digest(repr((self._release, state, score, label)).encode())

    def add_proofs(self, proofs: Iterable[bytes]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO proofs VALUES (?)", zip(proofs))

    def is_seen(self, address: str) -> bool:
        return bool(self._run("SELECT 1 FROM rows WHERE key = ? AND seen", [_key(address)]).fetchone())

    def is_done(self, address: str, state: str) -> bool:
        row = self._run("SELECT score, label, seen FROM rows WHERE key = ?", [key := _key(address)]).fetchone()
        if not row or row[2]:
            return bool(row)
        if not (state and self._run("SELECT 1 FROM proofs WHERE proof = ?", [self.proof(state, *row[:2])]).fetchone()):
            return False
        self._run("UPDATE rows SET seen = 1 WHERE key = ?", [key])
        return True

    def done_in(self, file: File) -> set[str]:
        """The addresses in a file that are done, as this scan spells them."""
        keys = self._run(f"SELECT key FROM rows WHERE {_OF_FILE}", of_file := _of_file(file.name)).fetchall()
        addresses = (file.address(_text(key[len(of_file["start"]) :])) for (key,) in keys)
        return {address for address in addresses if self.is_done(address, file.state)}

    def has_scores(self, file: str) -> bool:
        return bool(self._run(f"SELECT 1 FROM rows WHERE {_OF_FILE} AND score NOT NULL", _of_file(file)).fetchone())

    def drop_unseen(self, files: Iterable[str]) -> None:
        """Of files that were read to their end: the rows of images that they no longer hold, and mended errors."""
        self._database.executemany(f"DELETE FROM rows WHERE {_OF_FILE} AND NOT seen", map(_of_file, files))

    def spans(self) -> Iterator[tuple[int, int]]:
        return self._run("SELECT start, end FROM rows ORDER BY rowid")

    def first_scored(self) -> tuple[str, float] | None:
        row = self._run("SELECT address, score FROM rows WHERE score NOT NULL ORDER BY rowid").fetchone()
        return row and (_text(row[0]), row[1])

    def counts(self) -> Counter[str | None]:
        """How many rows have each label. None counts the errors."""
        return Counter(dict(self._run("SELECT label, count(*) FROM rows GROUP BY label")))

    def __del__(self) -> None:
        self._database.close()


def _key(address: str) -> bytes:
    """`photos/a.jpg`, `./photos/a.jpg` and the absolute path are the same one."""
    file, inside, member = address.partition(INSIDE)
    is_piped = file == (STDIN_NAME if inside else STDIN)
    return _bytes((STDIN if is_piped else file if "://" in file else os.path.abspath(file)) + inside + member)


def _of_file(name: str) -> dict[str, Any]:
    start = _key(name) + INSIDE.encode()
    return {"file": _key(name), "start": start, "end": start + b"\xff"}


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
