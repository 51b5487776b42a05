"""Reading a file of a data set on the Hub, in ranges of bytes."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urljoin

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

from ..errors import UsageError
from ..hub import NOT_FETCHED
from .streams import Ranges, read_range

# Ranges this close are fetched as one, up to this size.
_GAP, _LARGEST_REQUEST = 256, 2**23
_MOST_REDIRECTS = 5
# By process, since a forked child must not inherit a lock that is held.
_locating: dict[tuple[int, int], threading.Lock] = {}


class HubFile:
    """`path` is where the whole file is in the Hub's cache, if it is."""

    def __init__(self, repo: str, commit: str, name: str, size: int) -> None:
        self.repo, self.commit, self.name, self.size = repo, commit, name, size
        cached = try_to_load_from_cache(repo, name, revision=commit, repo_type="dataset")
        self.path = cached if isinstance(cached, str) else None
        self._url = hf_hub_url(repo, name, repo_type="dataset", revision=commit)
        self._storage: str | None = None

    def download(self) -> str:
        with fetching(f"{self.name} of {self.repo}"):
            self.path = self.path or hf_hub_download(self.repo, self.name, repo_type="dataset", revision=self.commit)
        return self.path

    def open(self) -> Any:
        return Ranges(self.size, self.read)

    def read(self, start: int, size: int) -> bytes:
        if (size := min(size, self.size - start)) <= 0:
            return b""
        if self.path:
            return read_range(self.path, start, size)
        with fetching(f"{self.name} of {self.repo}"):
            if size == self.size:
                response = request("GET", self._url, follow_redirects=True)
            else:
                response = self._get_range(f"bytes={start}-{start + size - 1}")
            hf_raise_for_status(response)
            if len(data := response.content) == self.size > size:  # A mirror that knows no ranges.
                return read_range(self.download(), start, size)
            if len(data) != size:
                raise OSError(f"got {len(data)} bytes in place of {size}")
        return bytes(data)

    def _get_range(self, span: str) -> Any:
        """The Hub limits calls to itself, and redirects them to storage, whose address serves for about an hour.

        That address is signed for one range alone if the call had a `Range`. So such a redirect is never followed.
        """
        address = self._locate()
        for attempt in range(_MOST_REDIRECTS):
            response = request("GET", address, {"Range": span}, follow_redirects=False)
            if response.is_redirect:
                location = request("GET", address, follow_redirects=False).headers.get("Location", "")
                address = self._storage = urljoin(address, location)
            elif response.is_client_error and not attempt:
                address = self._locate(expired=address)
            else:
                break
        return response

    def _locate(self, expired: str | None = None) -> str:
        with _locating.setdefault((os.getpid(), hash(self._url) % 64), threading.Lock()):
            if self._storage is None or self._storage == expired:
                found = get_hf_file_metadata(self._url, timeout=60, headers={"Accept": "*/*"}, retry_on_errors=True)
                self._storage = str(found.location)
            return self._storage


def merged(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Few (start, size) ranges that cover these."""
    runs: list[tuple[int, int]] = []
    for start, size in sorted(ranges):
        if runs and start <= sum(runs[-1]) + _GAP and start + size - runs[-1][0] <= _LARGEST_REQUEST:
            runs[-1] = runs[-1][0], max(runs[-1][1], start + size - runs[-1][0])
        else:
            runs.append((start, size))
    return runs


def request(method: Any, url: str, headers: dict[str, str] | None = None, **options: Any) -> Any:
    """The user's token goes to the Hub alone."""
    own = build_hf_headers(token=None if url.startswith(f"{constants.ENDPOINT}/") else False)
    return http_backoff(
        method, url, headers=own | {"Accept-Encoding": "identity"} | (headers or {}), timeout=60, **options
    )


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """A failed download ends the run. It is no fault of the file, and must not be stored as one."""
    try:
        yield
    except NOT_FETCHED as error:
        raise UsageError(f"{name} cannot be fetched from the Hub: {error}") from error
