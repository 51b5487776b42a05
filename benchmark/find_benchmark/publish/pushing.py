"""Publishing results as a data set repository on the Hub, merged with the results that are there."""

import logging
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from huggingface_hub import CommitOperationAdd, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils import parse_ratelimit_headers, validate_repo_id

from find_hf.errors import UsageError
from find_hf.hub import HUB_ERRORS

from ..report import Whereabouts
from ..run.header import SCORES_FOLDER
from ..run.results import Result
from .staging import in_parts, stage_dataset, stage_space

logger = logging.getLogger(__name__)
T = TypeVar("T")

# Half of what the Hub advises and allows for a commit.
FILES_IN_A_COMMIT = 50
BYTES_IN_A_COMMIT = 500_000_000
_ATTEMPTS = 8
_LONGEST_WAIT = 600


def push(
    results: Sequence[Result],
    repo_id: str,
    *,
    public: bool = False,
    space_id: str | None = None,
    package: str | None = None,
) -> list[str]:
    """Add the results that the repository lacks, and return the addresses."""
    _check_ids(repo_id, space_id)
    api = HfApi()
    create = partial(api.create_repo, private=not public, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            dataset, page = Path(scratch, "dataset"), Path(scratch, "space")
            repo = _with_retries(partial(create, repo_id, repo_type="dataset"))
            stage = partial(stage_dataset, results, Whereabouts(package, repository=repo.repo_id))
            _update(api, repo.repo_id, "dataset", stage, dataset)
            if not space_id:
                return [repo.url]
            space = _with_retries(partial(create, space_id, repo_type="space", space_sdk="static"))
            _update(api, space.repo_id, "space", partial(stage_space, dataset), page)
            return [repo.url, space.url]
    except HUB_ERRORS as error:
        refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403)
        advice = "Run `hf auth login` with a token that may write there." if refused else "Repeat it to send the rest."
        raise UsageError(f"The push failed. {advice}\n{error}") from error


def preview(
    results: Sequence[Result], repo_id: str, output: Path, space_id: str | None = None, package: str | None = None
) -> list[Path]:
    """Write the files that `push` would send now, into `dataset/` and `space/`."""
    _check_ids(repo_id, space_id)

    def current(name: str, kind: str) -> Path | None:
        try:
            return _current(HfApi(), name, kind)[1]
        except RepositoryNotFoundError:
            return None
        except HUB_ERRORS as error:
            logger.warning("Cannot read %s, so this is the push to a new repository: %s", name, error)
            return None

    for kind in ("dataset", "space"):
        shutil.rmtree(output / kind, ignore_errors=True)
    whereabouts = Whereabouts(package, repository=repo_id)
    files = stage_dataset(results, whereabouts, current(repo_id, "dataset"), output / "dataset")
    if space_id:
        files += stage_space(output / "dataset", current(space_id, "space"), output / "space")
    return files


def _check_ids(*ids: str | None) -> None:
    try:
        for id in filter(None, ids):
            validate_repo_id(id)
    except HFValidationError as error:
        raise UsageError(str(error)) from None


def _current(api: HfApi, repo_id: str, kind: str) -> tuple[str | None, Path]:
    """A repository's newest commit, and its scores and card at that commit."""
    head = _with_retries(partial(api.repo_info, repo_id, repo_type=kind)).sha
    # Every repository has the first, which spares a warning that nothing matched.
    patterns = [".gitattributes", "README.md", f"{SCORES_FOLDER}/*.jsonl", f"{SCORES_FOLDER}/*.parquet"]
    download = partial(api.snapshot_download, repo_id, repo_type=kind, revision=head, allow_patterns=patterns)
    return head, Path(str(_with_retries(download)))


def _update(
    api: HfApi, repo_id: str, kind: str, stage: Callable[[Path | None, Path], list[Path]], folder: Path
) -> None:
    """Each commit names its parent. If someone else commits in between, what is left is merged with theirs."""

    def commit(files: list[Path], parent: str | None) -> str:
        additions = [CommitOperationAdd(path.relative_to(folder).as_posix(), path) for path in files]
        message = "Update the leaderboard"
        return api.create_commit(repo_id, additions, commit_message=message, repo_type=kind, parent_commit=parent).oid

    for attempt in range(_ATTEMPTS):
        head, theirs = _current(api, repo_id, kind)
        shutil.rmtree(folder, ignore_errors=True)
        parts = in_parts(stage(theirs, folder), lambda path: path.stat().st_size, BYTES_IN_A_COMMIT, FILES_IN_A_COMMIT)
        try:
            for files in parts:
                head = _with_retries(partial(commit, files, head))
            return
        except HfHubHTTPError as error:
            if error.response.status_code not in (409, 412):
                raise
        time.sleep(random.uniform(0, attempt))
    raise UsageError(f"{repo_id} kept changing during the push. Repeat it to send the rest.")


def _with_retries(call: Callable[[], T]) -> T:
    """While the Hub answers "too many requests", wait as long as it asks and call again."""
    for attempt in range(1, _ATTEMPTS):
        try:
            return call()
        except HfHubHTTPError as error:
            if error.response.status_code != 429:
                raise
            asked = error.response.headers.get("Retry-After", "")
            limit = parse_ratelimit_headers(error.response.headers)
            seconds = int(asked) if asked.isdecimal() else limit.reset_in_seconds + 1 if limit else 2**attempt
        logger.warning("The Hub limits the rate of requests. Trying again in %d s.", min(seconds, _LONGEST_WAIT))
        time.sleep(min(seconds, _LONGEST_WAIT))
    return call()
