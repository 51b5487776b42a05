"""Data sets on the Hub, read in ranges of bytes and never stored."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from huggingface_hub import HfApi, RepoFile, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

from ..errors import UsageError
from ..hub import NOT_FETCHED, Seekable
from .entries import File

PREFIX = "hf://"
_ADDRESS = re.compile(r"hf://datasets/([^/@]+/[^/@]+)(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?(?:/(.*?))?/?")
_BLOCK = 8 * 2**20


class HubPath:
    """A data set, or a folder or file in one. The whole scan reads the commit that it had at the start."""

    def __init__(self, address: str) -> None:
        if not (match := _ADDRESS.fullmatch(address)):
            raise UsageError(f"{address} is not of the form hf://datasets/OWNER/NAME[@REVISION][/PATH].")
        self.repo, revision, self.path = match.groups()
        with _fetching(address):
            self.commit = str(HfApi().dataset_info(self.repo, revision=revision).sha)
            self._where: dict[str, Any] = {"repo_type": "dataset", "revision": self.commit}
            self._found = HfApi().get_paths_info(self.repo, self.path, **self._where) if self.path else []
        if self.path and not self._found:
            raise UsageError(f"There is no such file or folder: {address}")

    def files(self) -> Iterator[File]:
        named = any(isinstance(item, RepoFile) for item in self._found)
        with _fetching(self.repo):
            listed = (
                self._found if named else HfApi().list_repo_tree(self.repo, self.path, recursive=True, **self._where)
            )
            for item in listed:
                if isinstance(item, RepoFile):
                    url = hf_hub_url(self.repo, item.path, **self._where)
                    yield File(f"{PREFIX}datasets/{self.repo}/{item.path}", named, url, item.size)


def open_remote(file: File) -> IO[bytes]:
    return io.BufferedReader(Seekable(file.size, partial(fetch, file)), _BLOCK)


def fetch(file: File, start: int, length: int) -> bytes:
    if not length:
        return b""
    with _fetching(file.name):
        headers = build_hf_headers() | {"Range": f"bytes={start}-{start + length - 1}", "Accept-Encoding": "identity"}
        response = http_backoff("GET", str(file.url), headers=headers, follow_redirects=True, timeout=60)
        hf_raise_for_status(response)
        data = response.content if response.status_code == 206 else response.content[start : start + length]
        if len(data) != length:
            raise OSError("the answer has the wrong length")
        return data


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    """A failed download ends the run. It is no fault of the file, and must not be stored as one."""
    try:
        yield
    except NOT_FETCHED as error:
        raise UsageError(f"{name} cannot be fetched from the Hub: {error}") from error
