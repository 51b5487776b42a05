"""Filling a folder with the files of public repositories that a manifest names by commit and SHA-256."""

import csv
import hashlib
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from find_hf.disk import replacing
from find_hf.errors import ImageError, UsageError
from find_hf.github import Gone, download_file

SourceFile = dict[str, str]
"""A manifest's row, with `path`, `source_repo`, `source_commit`, `source_path` and `sha256`."""

MAX_FAILURES_IN_A_ROW = 20


def read_manifest(path: Path) -> list[SourceFile]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def has_its_hash(source: SourceFile, data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == source["sha256"]


def download(server: str, source: SourceFile) -> bytes:
    return download_file(server, source["source_repo"], source["source_commit"], source["source_path"])


def read_clone(clones: Path, source: SourceFile) -> bytes:
    """From the history of CLONES/OWNER+NAME/repo, bare or not, whatever is checked out there."""
    clone = clones / source["source_repo"].replace("/", "+") / "repo"
    history = clone / ".git" if (clone / ".git").exists() else clone
    blob = f"{source['source_commit']}:{source['source_path']}"
    done = subprocess.run(["git", f"--git-dir={history}", "cat-file", "blob", blob], capture_output=True)
    if done.returncode:
        raise Gone(done.stderr.decode(errors="replace").strip())
    return done.stdout


def fetch_missing(
    sources: Sequence[SourceFile],
    folder: Path,
    read: Callable[[SourceFile], bytes],
    is_right: Callable[[SourceFile, bytes], bool] = has_its_hash,
) -> dict[str, str]:
    """Check the files that `folder` has and `read` the others. Returns a message by path for each that is not right."""

    def fetch(source: SourceFile) -> tuple[str | None, bool]:
        """What is wrong with this file, and whether the fault is the connection's."""
        path, origin = folder / source["path"], f"{source['source_repo']}/{source['source_path']}"
        try:
            if path.exists():
                is_kept = is_right(source, path.read_bytes())
                return None if is_kept else f"{path} is another file. Delete it and rerun.", False
            if not is_right(source, data := read(source)):
                return f"{origin} does not have the expected SHA-256.", False
        except (Gone, ImageError) as error:
            return f"{origin}: {error}", False
        except OSError as error:
            return f"{origin}: {error}", True
        with replacing(path) as partial:
            partial.write_bytes(data)
        return None, False

    problems, failures = {}, 0
    pool = ThreadPoolExecutor(4)
    try:
        outcomes = tqdm(pool.map(fetch, sources), total=len(sources), unit="file", disable=None)
        for source, (problem, has_failed) in zip(sources, outcomes, strict=True):
            if problem:
                problems[source["path"]] = problem
            failures = failures + 1 if has_failed else 0
            if failures == MAX_FAILURES_IN_A_ROW:
                raise UsageError(f"{failures} files in a row could not be read. Rerun to go on. The last: {problem}")
    finally:
        pool.shutdown(cancel_futures=True)
    return problems
