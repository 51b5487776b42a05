"""What may stand for an image, and how its bytes are reached."""

import errno
import io
import os
import select
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, Protocol

from PIL import Image

from ..errors import ImageError, UsageError
from ..model.pixels_find import from_array

# For what has to be held in memory: a pipe, or a member of an archive.
MAX_BYTES = 256 * 2**20
PIPE_PATIENCE = 5
# The operating system's answers that are about the file. Any other, such as a failed read, may pass.
_OF_THE_FILE = {errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}
_OF_THE_FILE |= {errno.EINVAL, errno.EOVERFLOW, errno.ENXIO}  # A seek to where a damaged header points; a socket.


class Array(Protocol):
    def __array__(self) -> Any: ...


Stored = str | os.PathLike[str] | bytes | Image.Image
# The mapping is the {"bytes": ..., "path": ...} of `datasets`.
ImageSource = Stored | bytearray | memoryview | IO[bytes] | Array | Mapping[str, Any]


def stored_source(source: ImageSource) -> Stored:
    """The source in a form that can be read more than once: a regular file's path, bytes or a Pillow image."""
    if isinstance(source, Mapping):
        source = source["bytes"] if source.get("bytes") is not None else source["path"]
    if isinstance(source, Image.Image | bytes):
        return source
    if isinstance(source, bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        if os.path.isfile(source):
            return source
        with faults_of_the_file(), open_file(source) as pipe:
            return read_limited(pipe)
    if hasattr(source, "read"):
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)  # type: ignore[union-attr]
        if not isinstance(data := source.read(), bytes):
            raise TypeError("An image file must be opened in binary mode.")
        return data
    if hasattr(source, "__array__"):
        with faults_of_the_file():
            return from_array(source)
    raise ImageError("there is no image in this row")


def open_bytes(source: str | os.PathLike[str] | bytes) -> IO[bytes]:
    with faults_of_the_file():
        return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")


def open_file(path: str | os.PathLike[str]) -> IO[bytes]:
    """Opens a file or a pipe, without waiting for ever for a pipe's writer."""
    mode = os.stat(path).st_mode
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        return open(path, "rb")
    if not stat.S_ISFIFO(mode):
        raise ImageError("a device or a socket, not a file")
    pipe = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if select.select([pipe], [], [], PIPE_PATIENCE)[0] and pipe.peek():
        os.set_blocking(pipe.fileno(), True)
        return pipe
    pipe.close()
    raise ImageError(f"a pipe that nothing was written to within {PIPE_PATIENCE} seconds")


def read_limited(file: IO[bytes], head: bytes = b"") -> bytes:
    """The rest of a stream, after the `head` that was already read."""
    parts, size = [head], len(head)
    while part := file.read(2**20):
        check_length(size := size + len(part))
        parts.append(part)
    return b"".join(parts)


def check_length(size: int) -> None:
    if size > MAX_BYTES:
        raise ImageError(
            f"above the limit of {MAX_BYTES // 2**20} MiB for what comes from a pipe, a container or the Hub"
        )


@contextmanager
def faults_of_the_file(doing: str = "read the image") -> Iterator[None]:
    """Turns what a reader raises on a bad file into `ImageError`, and lets the machine's own troubles through."""
    try:
        yield
    except (ImageError, UsageError, MemoryError, ConnectionError, TimeoutError):
        raise
    except Exception as error:  # Decoders raise anything from SyntaxError to struct.error on damaged files.
        if isinstance(error, OSError) and error.errno and error.errno not in _OF_THE_FILE:
            raise
        if "out of memory" in str(error).lower():
            raise MemoryError(str(error)) from error
        cause = getattr(error, "strerror", None) or str(error).strip() or "it is damaged"
        raise ImageError(f"cannot {doing}: {cause}") from error
