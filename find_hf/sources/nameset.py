"""Remembering millions of names without holding them in memory."""

import sqlite3
from collections.abc import Iterator


class NameSet:
    """A set in a temporary database, of which SQLite keeps about 2 MB in memory."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE names (name BLOB PRIMARY KEY) WITHOUT ROWID")

    def add(self, name: str) -> bool:
        """Whether the name is new."""
        key = name.encode(errors="surrogatepass")
        return self._database.execute("INSERT OR IGNORE INTO names VALUES (?)", [key]).rowcount == 1

    def __iter__(self) -> Iterator[str]:
        return (name.decode(errors="surrogatepass") for (name,) in self._database.execute("SELECT name FROM names"))

    def __del__(self) -> None:
        self._database.close()
