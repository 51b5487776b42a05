"""From one file to the images in it."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import IO, Any

from ..errors import ImageError
from ..images.formats import HEAD, format_of, has_image_suffix
from ..images.inputs import check_length, faults_of_the_file, open_file, read_limited
from ..images.walking import is_image
from .archives import COMPRESSIONS, tar_members, zip_members
from .entries import INSIDE, STDIN, STDIN_NAME, Entry, File, Member, PassedOver

_SUFFIXES = {
    "zip": (".zip",),
    "tar": (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"),
    "parquet": (".parquet",),
    "arrow": (".arrow", ".feather"),
}
_SIGNATURES = {
    "zip": (b"PK\3\4",),
    "tar": tuple(COMPRESSIONS),
    "parquet": (b"PAR1",),
    "arrow": (b"ARROW1", b"\xff" * 4),
}


def may_be_container(file: File) -> bool:
    """In a folder, its extension must say so. A file that the user named is known by its content too."""
    return bool(_kind(file.name, b"")) or (file.named and not has_image_suffix(file.name))


def read(file: File, is_done: Callable[[str], bool]) -> Iterator[Entry | PassedOver]:
    """The file's images, but for those whose path `is_done`. A container that breaks off gets an error of its own."""
    is_regular = file.url is not None or (file.name != STDIN and os.path.isfile(file.name))
    if not (may_be_container(file) and (is_regular or file.named)):
        yield from _single(file, is_done)
        return
    name = STDIN_NAME if file.name == STDIN else file.name
    try:
        for member in _members(file, is_regular):
            if member is None:
                yield from _single(file, is_done)
            elif not is_done(path := f"{name}{INSIDE}{member.name}" if member.name else file.name):
                yield _entry(path, member)
    except ImageError as error:
        from .shards import NoImageColumn

        if isinstance(error, NoImageColumn) and not file.named:
            yield PassedOver.file(file.name)
        elif not is_done(file.name):
            yield Entry.failed(file.name, error)


def _single(file: File, is_done: Callable[[str], bool]) -> Iterator[Entry | PassedOver]:
    if is_done(file.name):
        return
    if file.named or (has_image_suffix if file.url else is_image)(file.name):
        yield Entry(file.name, partial(_download, file) if file.url else file.name)
    else:
        yield PassedOver.file(file.name)


def _download(file: File) -> bytes:
    from .remote import fetch

    check_length(file.size)
    return fetch(file, 0, file.size)


def _entry(path: str, member: Member) -> Entry | PassedOver:
    try:
        with faults_of_the_file():
            content = member.read()
    except ImageError as error:
        return Entry.failed(path, error)
    return content if isinstance(content, PassedOver) else Entry(path, content)


def _members(file: File, is_regular: bool) -> Iterator[Member | None]:
    """None stands for a regular file that is no container after all, and a nameless member for such a pipe."""
    with faults_of_the_file("read the file"), _open(file) as stream:
        head = stream.read(HEAD)
        if not (kind := _kind(file.name, head)):
            yield None if is_regular else Member("", partial(read_limited, stream, head))
            return
        size = None
        if is_regular or (stream.seekable() and stream.tell() == len(head)):
            size = stream.seek(0, io.SEEK_END)
            stream.seek(0)
        elif kind in ("zip", "parquet") or head.startswith(b"ARROW1"):  # These are read from their end.
            stream = io.BytesIO(read_limited(stream, head))
            size = len(stream.getvalue())
        else:
            stream = io.BufferedReader(_Rejoined(head, stream))
        with faults_of_the_file(f"read the {kind} file"):
            if kind in ("zip", "tar"):
                yield from zip_members(stream, size) if kind == "zip" else tar_members(stream, size, head)
                return
            from .shards import arrow_members, parquet_members  # Importing Arrow would delay every other scan.

            folder = os.path.dirname(file.name) if is_regular and not file.url else None
            yield from parquet_members(stream, folder) if kind == "parquet" else arrow_members(stream, folder, head)


def _open(file: File) -> AbstractContextManager[IO[bytes]]:
    if file.url:
        from .remote import open_remote

        return open_remote(file)
    return nullcontext(sys.stdin.buffer) if file.name == STDIN else open_file(file.name)


def _kind(name: str, head: bytes) -> str | None:
    if head[257:262] == b"ustar":
        return "tar"
    if format_of(head):
        return None
    by_content = (kind for kind, signatures in _SIGNATURES.items() if head.startswith(signatures))
    by_name = (kind for kind, suffixes in _SUFFIXES.items() if name.lower().endswith(suffixes))
    return next(by_content, None) or next(by_name, None)


class _Rejoined(io.RawIOBase):
    """A pipe, with the bytes that were already taken from it put back in front."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)
