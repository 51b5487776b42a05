"""Listing the files of a data set on the Hub."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from huggingface_hub import (
    HfApi,
    RepoFile,
    constants,
)
from huggingface_hub.utils import hf_raise_for_status, validate_repo_id

from ..errors import UsageError
from .hub import HubFile, fetching, request
from .items import File

PREFIX = "hf://datasets/"
_ADDRESS = re.compile(PREFIX + r"([^/@]+/[^/@]+)(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?(?:/(.*?))?/?")


class HubPath:
    """A data set, or a folder or file in one. All of it is read at the commit that it had when first asked."""

    def __init__(self, address: str) -> None:
        if not (match := _ADDRESS.fullmatch(address)):
            raise UsageError(f"{address} is not of the form {PREFIX}OWNER/NAME[@REVISION][/PATH].")
        self.address, self.repo, self.revision, self.path = address, match[1], match[2], match[3] or ""

    def pin(self, revision: str = "main") -> str:
        """Asks the Hub for the commit, and whether the path is there. `revision` stands in if the address has none."""
        self.commit = str(self._ask("GET", f"revision/{quote(self.revision or revision, safe='')}")["sha"])
        found = self._ask("POST", f"paths-info/{self.commit}", data={"paths": [self.path]}) if self.path else []
        if self.path and not found:
            raise UsageError(f"There is no such file or folder: {self.address}")
        self._named = [RepoFile(**entry) for entry in found if entry["type"] == "file"]
        return self.commit

    def listing(self) -> Iterator[tuple[str, int, str]]:
        """Each file's path, size and hash."""
        where: dict[str, Any] = {"repo_type": "dataset", "revision": self.commit, "recursive": True}
        with fetching(self.repo):
            for entry in self._named or HfApi().list_repo_tree(self.repo, self.path or None, **where):
                if isinstance(entry, RepoFile):
                    yield entry.path, entry.size, entry.lfs.sha256 if entry.lfs else entry.blob_id

    def files(self) -> Iterator[File]:
        return (self.file(self.commit, *entry) for entry in self.listing())

    def file(self, commit: str, path: str, size: int, content: str) -> File:
        root = None if path == self.path else self.address
        return File(f"{PREFIX}{self.repo}/{path}", root, content, HubFile(self.repo, commit, path, size))

    def _ask(self, method: Any, question: str, **options: Any) -> Any:
        """`HfApi` gives up on these two questions when the Hub says to wait."""
        with fetching(self.repo):
            validate_repo_id(self.repo)
            url = f"{constants.ENDPOINT}/api/datasets/{self.repo}/{question}"
            response = request(method, url, retry_on_exceptions=(), retry_on_status_codes=429, **options)
            hf_raise_for_status(response)
            return response.json()
