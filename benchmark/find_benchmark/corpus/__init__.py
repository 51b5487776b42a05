"""Rebuilding the corpus behind the shipped detectors from its public sources. Its images may not be redistributed."""

import csv
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from find_hf.disk import replacing
from find_hf.errors import UsageError

from .fetching import SourceFile, fetch_missing, read_manifest

MANIFEST = Path(__file__).parent / "manifest.csv"
CLIPS = MANIFEST.with_name("clips.csv")
_COLUMNS = ["path", "label", "generator", "split", "group", "kind"]


def rebuild(manifest: Path, labels: Path, read: Callable[[SourceFile], bytes], split: str | None) -> list[str]:
    """Fetch the files of `split` that the folder of `labels` lacks, and list there all that it then has.

    Returns a message for each file that cannot be had.
    """
    output, folder = labels.parent, "clips" if manifest == CLIPS else "images"
    if labels.exists() and not _is_ours(labels):
        raise UsageError(f"{labels} is not the corpus's, and would be replaced. Choose another folder.")
    sources = [source | {"path": path_of(source, folder)} for source in read_manifest(manifest)]
    # What an earlier run fetched of another split stays listed.
    sources = [source for source in sources if split in (None, source["split"]) or (output / source["path"]).exists()]
    problems = fetch_missing(sources, output, read)
    with replacing(labels) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(source for source in sources if source["path"] not in problems)
    return list(problems.values())


def path_of(source: SourceFile, folder: str) -> str:
    """Named by content, so that the name says nothing of the label."""
    return f"{folder}/{source['sha256'][:16]}{PurePosixPath(source['source_path']).suffix.lower()}"


def _is_ours(labels: Path) -> bool:
    header, *rows = labels.read_text(encoding="utf-8-sig", errors="replace").splitlines() or [""]
    return header == ",".join(_COLUMNS) and all(re.match(r"(images|clips)/[0-9a-f]{16}\.|$", row) for row in rows)
