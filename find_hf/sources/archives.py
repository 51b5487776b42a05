"""The files in zip and tar archives. Nothing is unpacked to disk, and no link is followed."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any, NamedTuple

from ..errors import ImageError
from ..images.formats import HEAD, is_wanted
from ..images.inputs import MAX_BYTES, check_length, read_limited
from .items import PassedOver
from .nameset import NameSet
from .walking import is_clutter

# An archive may unpack to this many bytes, and to this many more for each of its own.
ALLOWANCE, EXPANSION = 2**30, 100
COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_MAX_HEADER = 2**20
_TAR_END = 2 * tarfile.BLOCKSIZE


class Archived(NamedTuple):
    """A file in an archive. `name` is its `path` made unique, and `start` where its bytes lie as they are, or -1."""

    name: str
    path: str
    size: int
    open: Callable[[], Any] | None  # None for a link.
    start: int = -1

    def read(self, videos: bool = False) -> bytes | PassedOver:
        """Its bytes, if its extension or its content is that of something to score."""
        if self.open is None:
            return PassedOver("link")
        with self.open() as file:
            head = file.read(HEAD)
            if not is_wanted(self.path, head, videos):
                return PassedOver.file(self.path)
            check_length(self.size)
            return read_limited(file, head)


def zip_files(file: IO[bytes], size: int | None) -> Iterator[Archived]:
    with zipfile.ZipFile(file) as archive:
        entries, names = archive.infolist(), NameSet()
        _check_expansion(sum(entry.file_size for entry in entries if entry.file_size <= MAX_BYTES), size)
        for position, entry in enumerate(entries):
            if (entry.file_size or not entry.is_dir()) and not is_clutter(
                os.path.basename(path := _zipped_path(entry))
            ):
                open_it = partial(_open_zipped, archive, entry)
                yield Archived(_distinct(path, position, names), path, entry.file_size, open_it)
        if not _lists_everything(file, entries):
            raise ImageError("its directory is damaged or several archives were joined, so not all files are listed")


def _zipped_path(entry: zipfile.ZipInfo) -> str:
    """macOS and many other writers store UTF-8 without the flag that says so."""
    if not entry.flag_bits & 0x800:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _open_zipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    encrypted = entry.flag_bits & 1
    # With the other methods, the library puts no bound on what one read unpacks.
    if not encrypted and entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return archive.open(entry)
    if not is_wanted(entry.filename, videos=True):
        return io.BytesIO()
    cause = "encrypted" if encrypted else "compressed with a method other than deflate"
    raise ImageError(f"it is {cause}; unpack the archive first")


def _lists_everything(file: IO[bytes], entries: list[zipfile.ZipInfo]) -> bool:
    """The library ignores the count of files at an archive's end, and all that lies before the first that is listed."""
    file.seek(max(file.seek(0, io.SEEK_END) - 2**16 - 100, 0))
    end = file.read()
    count = int.from_bytes(end[end.rfind(b"PK\5\6") + 10 :][:2], "little")
    if count == 0xFFFF and b"PK\6\6" in end:
        count = int.from_bytes(end[end.rfind(b"PK\6\6") + 32 :][:8], "little")
    file.seek(0)
    is_joined = file.read(4) == b"PK\3\4" and all(entry.header_offset for entry in entries)
    return not is_joined and (len(entries) - count) % 2**16 == 0


def tar_files(file: IO[bytes], size: int | None, head: bytes) -> Iterator[Archived]:
    """Archives that were joined end to end are read as one. Other runs of zeros are holes, as in a torrent."""
    decompress = next((opener for magic, opener in COMPRESSIONS.items() if head.startswith(magic)), None)
    in_place = file.seekable() and not decompress
    mode: Any = "r:" if in_place else "r|"

    begin, zeros, hole = 0, 0, None

    class Header(tarfile.TarInfo):
        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
            """The library takes a damaged header for the archive's end, and would lose the rest in silence."""
            nonlocal zeros
            _check_expansion(archive.offset, size)
            try:
                return super().fromtarfile(archive)
            except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
                zeros += tarfile.BLOCKSIZE
                raise
            except (tarfile.TruncatedHeaderError, tarfile.InvalidHeaderError) as error:  # type: ignore[attr-defined]
                raise ImageError(f"not a tar archive, or damaged or cut off at byte {archive.offset:,}") from error

        def _proc_member(self, archive: tarfile.TarFile) -> Any:
            nonlocal begin, zeros, hole
            if zeros:
                is_padded = (
                    self.offset - begin
                ) % tarfile.RECORDSIZE == 0 and 0 < zeros - _TAR_END < tarfile.RECORDSIZE
                is_joined = self.offset > zeros and (zeros == _TAR_END or is_padded)
                hole = hole if is_joined else self.offset - zeros
                begin, zeros = self.offset, 0
            _check_expansion(archive.offset + self.size * bool(decompress), size)
            if self.type in b"xXgLK" and self.size > _MAX_HEADER:
                raise ImageError("a name or header in the archive is above the limit of 1 MiB")
            return super()._proc_member(archive)  # type: ignore[misc]

    stream = decompress(file) if decompress else file
    with tarfile.open(fileobj=stream, mode=mode, tarinfo=Header, ignore_zeros=True) as archive:
        names = NameSet()
        for position, entry in enumerate(iter(archive.next, None)):
            archive.members.clear()  # type: ignore[attr-defined]
            if not (entry.isdir() or is_clutter(os.path.basename(entry.name))):
                open_it = partial(archive.extractfile, entry) if entry.isfile() else None
                start = entry.offset_data if in_place and not entry.issparse() else -1
                name = _distinct(entry.name.removeprefix("./"), position, names)
                yield Archived(name, entry.name, entry.size, open_it, start)
        end = archive.offset
    if not zeros:
        raise ImageError(f"the archive is cut off at byte {end:,}: it has no end marker")
    # Most writers pad the end to a record, and some to a power of two.
    if zeros >= _TAR_END + max(tarfile.RECORDSIZE, min(end & -end, 2**20)):
        hole = end - zeros
    if hole is not None:
        raise ImageError(f"the archive has a hole of zeros at byte {hole:,}, so files are missing")


def _distinct(name: str, position: int, taken: NameSet) -> str:
    """An archive can hold two files of one name. The later one is known by its position too."""
    while not taken.add(name):
        name += f"#{position}"
    return name


def _check_expansion(unpacked: int, size: int | None) -> None:
    if size is not None and unpacked > ALLOWANCE + EXPANSION * size:
        raise ImageError(f"the archive unpacks to more than the limit of 1 GiB plus {EXPANSION} times its own size")
