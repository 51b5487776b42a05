"""Writing a file so that a kill at any moment leaves nothing half-written in use."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` only once it is complete and on disk.

    Each writer gets a path of its own. Of two at once, the last to finish wins. It gets the permissions of `like`,
    or else of the file that it replaces, and is never open to more people meanwhile.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    mode = mode_of(like or path) or mode_of(path)
    try:
        if mode:
            partial.touch(mode | 0o600)
        yield partial
        flush(partial)
        if mode:
            partial.chmod(mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def mode_of(path: Path) -> int | None:
    try:
        return path.stat().st_mode & 0o777
    except FileNotFoundError:
        return None


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
