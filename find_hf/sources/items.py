"""What the reader passes on: files, the members of containers, and images with their addresses."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ..errors import ImageError

if TYPE_CHECKING:
    from .hub import HubFile

# Between a container's name and that of an image in it.
INSIDE = "::"
# Standard input as an argument, and as a container in an address.
STDIN, STDIN_NAME = "-", "stdin"


class File(NamedTuple):
    """An image, or a container of images: an archive or a table.

    Attributes:
        root: The folder that the user gave, in which it was found. None if they named the file itself.
        state: Text that changes when the file does. Empty for a stream, which can be read only once.
        videos: Whether the reader takes videos, or passes them over.
    """

    name: str
    root: str | None
    state: str
    hub: "HubFile | None" = None
    videos: bool = False

    @classmethod
    def local(cls, name: str, root: str | None = None) -> "File":
        return cls(name, root, str(file_state(name)) if name != STDIN and os.path.isfile(name) else "")

    @property
    def is_named(self) -> bool:
        """Then it gets an error row, where a file that was found in a folder is passed over."""
        return self.root is None

    def address(self, member: str) -> str:
        return f"{STDIN_NAME if self.name == STDIN else self.name}{INSIDE}{member}" if member else self.name

    def beside(self, path: str) -> str:
        """The file that a row of this table names instead of holding. A download must not reach private pictures."""
        if self.hub or not self.state or "://" in path:
            raise ImageError("the row names a file that is not at hand; addresses in rows are never fetched")
        folder = os.path.dirname(self.name)
        root = os.path.join(os.path.realpath(self.root or folder), "")
        if not os.path.realpath(file := os.path.join(folder, path)).startswith(root):
            raise ImageError("the row names a file outside the folder that was given; such a file is never read")
        return file


class PassedOver(NamedTuple):
    """Something that is no image. `kind` is its extension, if it has a usual one."""

    kind: str
    address: str = ""

    @classmethod
    def file(cls, name: str) -> "PassedOver":
        suffix = os.path.splitext(name)[1].lower()
        return cls(suffix if len(suffix) <= 8 and suffix.isascii() and suffix[1:].isalnum() else "other", name)


class Member(NamedTuple):
    """A part of a container. It is read only if it is wanted, and then before the next one is asked for.

    `read` gives an image's bytes or path, or None for what is not worth counting, such as a row's hash.
    """

    name: str
    read: Callable[[], str | bytes | PassedOver | None]


@dataclass(frozen=True)
class Item:
    """An image, with the address that its row will have and the `state` in which it was found."""

    address: str
    content: str | bytes | ImageError | Callable[[], bytes]
    state: str = ""

    def __call__(self) -> str | bytes:
        if isinstance(self.content, ImageError):
            raise self.content
        return self.content() if callable(self.content) else self.content


def file_state(path: str | bytes | os.PathLike[str]) -> tuple[int, int, int]:
    """The size and the times of change, or zeros."""
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0, 0
    return status.st_size, status.st_mtime_ns % 2**64, status.st_ctime_ns % 2**64
