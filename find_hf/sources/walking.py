"""Finding the files under a folder."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..errors import ImageError
from ..images.formats import HEAD, is_wanted
from ..images.inputs import faults_of_the_file


class Walk:
    """Walks folders in name order and through links, and enters each folder once.

    A folder under one of the `roots` is found by its own name, not by that of a link to it.
    """

    def __init__(self, roots: Iterable[str] = ()) -> None:
        self.roots = tuple(os.path.join(os.path.realpath(root), "") for root in roots)
        self.entered: set[str] = set()

    def files(self, folder: str, *, hidden: bool = True, once: bool = True) -> Iterator[str]:
        """Without `once`, only a link back to a folder above is passed over.

        A folder that cannot be listed is yielded itself, so that opening it reports the cause.
        """
        if (real_path := os.path.realpath(folder)) in self.entered:
            return
        try:
            with faults_of_the_file():
                names = sorted(os.listdir(folder))
        except ImageError:
            yield folder
            return
        self.entered.add(real_path)
        for name in names:
            if is_clutter(name) or (name.startswith(".") and not hidden):
                continue
            path = os.path.join(folder, name)
            if not os.path.isdir(path):
                yield path
            elif not (os.path.islink(path) and os.path.join(os.path.realpath(path), "").startswith(self.roots)):
                yield from self.files(path, hidden=hidden, once=once)
        if not once:
            self.entered.remove(real_path)


def walk_images(folder: str, *, hidden: bool = True, once: bool = False) -> Iterator[str]:
    """The paths of the images under a folder, as `Walk.files` finds them."""
    return filter(is_image, Walk([folder] if once and hidden else []).files(folder, hidden=hidden, once=once))


def is_clutter(name: str) -> bool:
    """What macOS and Windows leave beside pictures."""
    return name.startswith("._") or name.lower() in ("thumbs.db", ".ds_store")


def is_image(path: str, videos: bool = False) -> bool:
    """Whether something found in a folder should be opened, by its extension or its content."""
    if not os.path.isfile(path):
        # A broken link and a closed folder deserve an error row; a pipe is not ours to read.
        return os.path.isdir(path) or (is_wanted(path, videos=videos) and not os.path.exists(path))
    if is_wanted(path, videos=videos):
        return True
    with suppress(ImageError), faults_of_the_file(), open(path, "rb") as file:
        return is_wanted(path, file.read(HEAD), videos)
    return False
