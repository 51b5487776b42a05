"""Opening an archive or a table, whether it is on disk, on the Hub or in a pipe."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from ..images.formats import HEAD, format_of, is_wanted
from ..images.inputs import faults_of_the_file, open_file, read_limited
from .archives import COMPRESSIONS, Archived, tar_files, zip_files
from .items import STDIN, File, Member
from .streams import Pieces

if TYPE_CHECKING:
    from .tables import Part

TABLES = ("parquet", "arrow")
# For each kind, its extensions and how its content begins.
_KINDS = {
    "zip": ((".zip",), (b"PK\3\4",)),
    "tar": ((".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"), tuple(COMPRESSIONS)),
    "parquet": ((".parquet",), (b"PAR1",)),
    "arrow": ((".arrow", ".feather"), (b"ARROW1", b"\xff" * 4)),
}
_BLOCK = 2**23


class Container(NamedTuple):
    """An open file. Its `kind` is None if it is no container after all, and its `size` if it is a stream."""

    file: File
    kind: str | None
    stream: IO[bytes]
    head: bytes
    size: int | None

    def archived(self) -> Iterator[Archived]:
        return zip_files(self.stream, self.size) if self.kind == "zip" else tar_files(self.stream, self.size, self.head)

    def parts(self) -> Iterable["Part"]:
        from .tables import batches, row_groups  # Importing Arrow would delay every other scan.

        return row_groups(self.stream) if self.kind == "parquet" else batches(self.stream, self.head)

    def members(self) -> Iterator[Member]:
        if self.kind not in TABLES:
            return (Member(file.name, partial(file.read, self.file.videos)) for file in self.archived())
        from .columns import table_members

        return table_members(self.parts(), self.file)


def container_kind(name: str, head: bytes = b"") -> str | None:
    """By the content, or else by the extension."""
    if head[257:262] == b"ustar":
        return "tar"
    if format_of(head):
        return None
    by_content = (kind for kind, (_, signatures) in _KINDS.items() if head.startswith(signatures))
    by_name = (kind for kind, (suffixes, _) in _KINDS.items() if name.lower().endswith(suffixes))
    return next(chain(by_content, by_name), None)


def may_be_container(file: File) -> bool:
    """In a folder, its extension must say so. A file that the user named is known by its content too."""
    return bool(container_kind(file.name) and (file.state or file.is_named)) or (
        file.is_named and not is_wanted(file.name, videos=file.videos)
    )


@contextmanager
def open_container(file: File) -> Iterator[Container]:
    """Inside the block, whatever a reader raises on a damaged file becomes an `ImageError`."""
    with faults_of_the_file("read the file"), _open(file) as stream:
        head, size = stream.read(HEAD), None
        kind = container_kind(file.name, head)
        if file.state or (stream.seekable() and stream.tell() == len(head)):
            size = stream.seek(0, io.SEEK_END)
            stream.seek(0)
        elif kind in ("zip", "parquet") or head.startswith(b"ARROW1"):  # These are read from their end.
            stream = io.BytesIO(read_limited(stream, head))
            size = len(stream.getvalue())
        else:
            stream = io.BufferedReader(Pieces(chain([head], iter(partial(stream.read1, 2**20), b""))))
        with faults_of_the_file(f"read the {kind} file" if kind else "read the file"):
            yield Container(file, kind, stream, head, size)


def _open(file: File) -> Any:
    if file.hub:
        return io.BufferedReader(file.hub.open(), _BLOCK)
    return nullcontext(sys.stdin.buffer) if file.name == STDIN else open_file(file.name)
