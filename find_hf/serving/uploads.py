"""Receiving files, within a limit on the memory that they hold together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import Request

from .settings import MIB, Settings


def busy(reason: str) -> HTTPException:
    return HTTPException(503, f"{reason}; try again shortly", {"Retry-After": "2"})


class Uploads:
    """Only bytes that have arrived count as `held`, so a request cannot take the room by announcing a large file."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.held = settings, 0

    @asynccontextmanager
    async def receiving(self, request: Request) -> AsyncIterator[bytes]:
        """The request's body, which counts until the block ends."""
        self._check(int(request.headers.get("content-length", 0)), self.held)
        pieces, size, patience = [], 0, self._settings.timeout
        try:
            try:
                async with asyncio.timeout(patience) as deadline:
                    async for piece in request.stream():
                        self._check(size + len(piece), self.held - size)
                        if (size + len(piece)) // MIB > size // MIB:
                            deadline.reschedule(asyncio.get_running_loop().time() + patience)
                        pieces.append(piece)
                        size, self.held = size + len(piece), self.held + len(piece)
                data = b"".join(pieces)
            except TimeoutError:
                slow = f"the upload is too slow: each MiB must arrive within {patience:g} seconds"
                raise HTTPException(408, slow, {"Connection": "close"}) from None
            finally:
                pieces.clear()  # An error's traceback would keep them.
            yield data
        finally:
            self.held -= size

    def _check(self, size: int, others: int) -> None:
        """A file needs its size twice while its pieces are joined. So large files always leave room for small ones."""
        if size > self._settings.file_mib * MIB:
            raise HTTPException(413, self._settings.too_large)
        if others + 2 * size > max(self._settings.held_mib, 2 * self._settings.file_mib) * MIB:
            raise busy("too many uploads are in memory")
