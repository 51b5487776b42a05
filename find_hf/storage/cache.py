"""Folders made from a model, keyed by its hash. The least recently used make room for new ones."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub.constants import HF_ASSETS_CACHE

from .checksums import checksums, match

KEPT = 8
_CHECKSUMS = ".checksums.json"
_PACKAGE = Path(__file__).parents[1]


def entry_for(kind: str, sha256: str, sources: Sequence[str], *settings: object) -> Path:
    """`sources` are patterns for the package's files whose code decides what the entry holds."""
    digest = hashlib.sha256(repr((sha256, *settings)).encode())
    for source in sorted(path for pattern in sources for path in _PACKAGE.glob(pattern)):
        digest.update(source.read_bytes())
    entry = Path(HF_ASSETS_CACHE, "find-hf", kind, digest.hexdigest()[:32])
    with suppress(OSError):
        os.utime(entry)
    return entry


def is_intact(entry: Path) -> bool:
    """Whether the entry is there as it was written. A damaged one is deleted: it would still load, and score wrong."""
    if not entry.is_dir():
        return False
    with suppress(OSError, ValueError):
        if match(entry, json.loads((entry / _CHECKSUMS).read_bytes())):
            return True
    shutil.rmtree(entry, ignore_errors=True)
    return False


@contextmanager
def filling(entry: Path) -> Iterator[Path]:
    """A folder to write, which becomes the entry once it is complete. Of two processes at once, the first wins."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=entry.parent, prefix="."))
    try:
        yield staging
        (staging / _CHECKSUMS).write_text(json.dumps(checksums(staging.iterdir())))
        try:
            staging.rename(entry)
        except OSError:
            if not (entry.is_dir() and is_intact(entry)):
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    with suppress(OSError):  # Another process may be clearing up too.
        for old in sorted(entry.parent.iterdir(), key=os.path.getmtime)[:-KEPT]:
            shutil.rmtree(old)
