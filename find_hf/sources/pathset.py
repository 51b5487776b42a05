"""Remembering millions of names without holding them in memory."""

import os
import sqlite3

from .entries import INSIDE, STDIN, STDIN_NAME


class NameSet:
    """A set in a temporary database, of which SQLite keeps about 2 MB in memory."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE names (name BLOB PRIMARY KEY) WITHOUT ROWID")

    def add(self, name: str) -> bool:
        """Whether the name is new."""
        return self._database.execute("INSERT OR IGNORE INTO names VALUES (?)", [self._key(name)]).rowcount == 1

    def __contains__(self, name: object) -> bool:
        return bool(self._database.execute("SELECT 1 FROM names WHERE name = ?", [self._key(str(name))]).fetchone())

    def __del__(self) -> None:
        self._database.close()

    def _key(self, name: str) -> bytes:
        return name.encode(errors="surrogatepass")


class PathSet(NameSet):
    """The paths of rows. `photos/a.jpg`, `./photos/a.jpg` and the absolute path are the same one."""

    def members(self, container: str) -> frozenset[str]:
        """The names in a container that are in the set."""
        start = self._key(container + INSIDE)
        found = self._database.execute("SELECT name FROM names WHERE name >= ? AND name < ?", [start, start + b"\xff"])
        return frozenset(name[len(start) :].decode(errors="surrogatepass") for (name,) in found)

    def _key(self, name: str) -> bytes:
        file, inside, member = name.partition(INSIDE)
        return super()._key(
            (file if "://" in file or file in (STDIN, STDIN_NAME) else os.path.abspath(file)) + inside + member
        )
