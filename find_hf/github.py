"""Downloading one file of a public repository, by its commit."""

from functools import cache
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter, Retry

SERVER = "https://raw.githubusercontent.com"


class Gone(Exception):
    """The source answers, but does not have this file."""


def download_file(server: str, repository: str, commit: str, path: str) -> bytes:
    response = _session().get("/".join([server.rstrip("/"), repository, commit, quote(path)]), timeout=60)
    if response.status_code in (404, 410, 451):
        raise Gone(f"HTTP Error {response.status_code}: {response.reason}")
    response.raise_for_status()
    return bytes(response.content)


@cache
def _session() -> requests.Session:
    """It waits as long as `Retry-After` asks, or else twice as long each time, for two minutes in all."""
    retry = Retry(7, connect=1, read=2, status_forcelist=(429, 500, 502, 503, 504), backoff_factor=1)
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session
