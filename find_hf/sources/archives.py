"""The members of zip and tar archives. Nothing is unpacked to disk, and no link is followed."""

import bz2
import gzip
import lzma
import os
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from ..errors import ImageError
from ..images.formats import HEAD, format_of, has_image_suffix
from ..images.inputs import MAX_BYTES, check_length, read_limited
from ..images.walking import is_clutter
from .entries import Member, PassedOver
from .pathset import NameSet

# An archive may unpack to this many bytes, and to this many more for each of its own.
ALLOWANCE, EXPANSION = 2**30, 100
COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_MAX_HEADER = 2**20


def zip_members(file: IO[bytes], size: int | None) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        _check_expansion(sum(item.file_size for item in archive.infolist() if item.file_size <= MAX_BYTES), size)
        names = NameSet()
        for position, item in enumerate(archive.infolist()):
            if not (item.is_dir() or is_clutter(os.path.basename(item.filename))):
                yield Member(_distinct(item.filename, position, names), partial(_read_zipped, archive, item))


def _read_zipped(archive: zipfile.ZipFile, item: zipfile.ZipInfo) -> bytes | PassedOver:
    encrypted = item.flag_bits & 1
    # With the other methods, the library puts no bound on what one read unpacks.
    if encrypted or item.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        if not has_image_suffix(item.filename):
            return PassedOver.file(item.filename)
        cause = "encrypted" if encrypted else "compressed with a method other than deflate"
        raise ImageError(f"it is {cause}; unpack the archive first")
    return _read(item.filename, item.file_size, partial(archive.open, item))


def tar_members(file: IO[bytes], size: int | None, head: bytes) -> Iterator[Member]:
    decompress = next((opener for magic, opener in COMPRESSIONS.items() if head.startswith(magic)), None)
    mode: Any = "r:" if file.seekable() and not decompress else "r|"

    class Header(tarfile.TarInfo):
        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
            """The library takes a damaged header for the archive's end, and would lose the rest in silence."""
            _check_expansion(archive.offset, size)
            try:
                return super().fromtarfile(archive)
            except (tarfile.TruncatedHeaderError, tarfile.InvalidHeaderError) as error:  # type: ignore[attr-defined]
                raise ImageError(f"not a tar archive, or damaged or cut off at byte {archive.offset:,}") from error

        def _proc_member(self, archive: tarfile.TarFile) -> Any:
            _check_expansion(archive.offset + self.size * bool(decompress), size)
            if self.type in b"xXgLK" and self.size > _MAX_HEADER:
                raise ImageError("a name or header in the archive is above the limit of 1 MiB")
            return super()._proc_member(archive)  # type: ignore[misc]

    # With `ignore_zeros`, archives that were joined end to end are read as one.
    stream = decompress(file) if decompress else file
    with tarfile.open(fileobj=stream, mode=mode, tarinfo=Header, ignore_zeros=True) as archive:
        names = NameSet()
        for position, item in enumerate(iter(archive.next, None)):
            archive.members.clear()  # type: ignore[attr-defined]
            if not (item.isdir() or is_clutter(os.path.basename(item.name))):
                read = partial(_read, item.name, item.size, partial(archive.extractfile, item))
                name = _distinct(item.name.removeprefix("./"), position, names)
                yield Member(name, read if item.isfile() else partial(PassedOver, "link"))


def _read(name: str, size: int, open_member: Callable[[], Any]) -> bytes | PassedOver:
    with open_member() as member:
        head = member.read(HEAD)
        if not (has_image_suffix(name) or format_of(head)):
            return PassedOver.file(name)
        check_length(size)
        return read_limited(member, head)


def _distinct(name: str, position: int, taken: NameSet) -> str:
    """An archive can hold two files of one name. The later one is known by its position too."""
    while not taken.add(name):
        name += f"#{position}"
    return name


def _check_expansion(unpacked: int, size: int | None) -> None:
    if size is not None and unpacked > ALLOWANCE + EXPANSION * size:
        raise ImageError(f"the archive unpacks to more than the limit of 1 GiB plus {EXPANSION} times its own size")
