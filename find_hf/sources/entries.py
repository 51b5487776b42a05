"""What the steps of a scan pass to each other."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from ..errors import ImageError

# Between a container's name and that of an image in it.
INSIDE = "::"
# Standard input as an argument, and as a container in a path.
STDIN, STDIN_NAME = "-", "stdin"

Content = str | bytes | Callable[[], str | bytes]
T = TypeVar("T")


class File(NamedTuple):
    """An image, or a container of images: an archive or a shard.

    Attributes:
        named: Whether the user named it. Then it gets an error row, where one found in a folder is passed over.
        url, size: Those of a file on the Hub.
    """

    name: str
    named: bool = False
    url: str | None = None
    size: int = 0


class PassedOver(NamedTuple):
    """Something that is no image. `kind` is its extension, if it has a usual one."""

    kind: str

    @classmethod
    def file(cls, name: str) -> "PassedOver":
        suffix = os.path.splitext(name)[1].lower()
        return cls(suffix if len(suffix) <= 8 and suffix.isascii() and suffix[1:].isalnum() else "other")


class Member(NamedTuple):
    """A part of a container. It is read only if it is wanted, and then before the next one is asked for."""

    name: str
    read: Callable[[], str | bytes | PassedOver]


class Entry(NamedTuple):
    """An image to score, and the path that its row will have."""

    path: str
    content: Content

    @classmethod
    def failed(cls, path: str, error: ImageError) -> "Entry":
        message = str(error)

        def fail() -> bytes:
            raise ImageError(message)

        return cls(path, fail)


def with_paths(score: Callable[[Iterable[Content]], Iterable[T]], entries: Iterable[Entry]) -> Iterator[tuple[str, T]]:
    """Each entry's path beside its result. `score` may read ahead, and must keep the order."""
    paths: deque[str] = deque()

    def contents() -> Iterator[Content]:
        for entry in entries:
            paths.append(entry.path)
            yield entry.content

    return ((paths.popleft(), result) for result in score(contents()))
