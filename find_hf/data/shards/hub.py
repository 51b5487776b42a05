"""Listing the shards of a Hub data set, also without a connection."""

import json
import logging
import re
from collections import Counter
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.file_download import repo_folder_name

from ...errors import UsageError
from ...sources.containers import container_kind
from ...sources.hub_listing import PREFIX, HubPath
from ..caching import recall, remember
from ..names import known_generator
from .shard import Shard, shards_among

logger = logging.getLogger(__name__)

# The mirrors are unofficial and may change, so they are read at a known revision unless another is named.
PINNED = {
    "nebula/GenImage-arrow": "3f4b9f921a673be09a93b335ed728cea0c6ecf33",
    "TheKernel01/Tiny-GenImage": "89c4fe9efd0ebc7ce5c7641ef57d578ccd639c69",
}
# A commit, and the size and hash of each file in it.
_Listing = tuple[str, dict[str, tuple[int, str]]]


def hub_shards(data: str) -> tuple[str, list[Shard]]:
    """The data set's name with its commit, and its shards."""
    if not data.startswith("hf://") and not re.fullmatch(r"[\w.-]+/[\w.-]+(@.+)?", data):
        raise UsageError(f"There is no folder {data}.")
    place = HubPath(data if data.startswith("hf://") else PREFIX + data)
    repo, revision = place.repo, place.revision or PINNED.get(place.repo, "main")
    key = f"listing {constants.ENDPOINT} {repo}{f'/{place.path}' * bool(place.path)}@"
    try:
        commit, files = place.pin(revision), {name: (size, content) for name, size, content in place.listing()}
        for name in {revision, commit}:
            remember(key + name, json.dumps([commit, files]).encode())
    except UsageError as error:
        if isinstance(cause := error.__cause__, HFValidationError):
            raise UsageError(f"There is no folder {data}.") from None
        stored = recall(key + revision)
        listing = json.loads(stored) if stored else None if place.path else _downloaded(repo, revision)
        if not (listing and cause) or isinstance(cause, RepositoryNotFoundError | RevisionNotFoundError):
            raise UsageError(
                f"{data} is not a folder, and cannot be read as a Hub data set: {cause or error}"
            ) from error
        commit, files = listing
    if not (names := shards_among(sorted(files))):
        raise UsageError(f"{data} has no Arrow, Parquet, tar or zip files. Download it, then name the folder.")
    shards = []
    for name in names:
        file = place.file(commit, name, *files[name])
        generator = known_generator(name.split("/")[:-1]) or repo.rpartition("/")[2]
        shards.append(Shard(name, str(container_kind(name)), generator, commit, file.state, file))
    return f"{repo}@{commit}" + f"/{place.path}" * bool(place.path), shards


def _downloaded(repo: str, commit: str) -> _Listing | None:
    """What `hf download` or an earlier release left in the Hub's cache."""
    snapshot = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repo, repo_type="dataset"), "snapshots", commit)
    paths = {path.relative_to(snapshot).as_posix(): path for path in snapshot.rglob("*") if path.is_file()}
    if not paths:
        return None
    series = Counter(match.groups() for name in paths if (match := re.fullmatch(r"(.*?)\d+-of-(\d+)\D.*", name)))
    for (prefix, total), count in series.items():
        if count < int(total):
            raise UsageError(f"The Hub is out of reach, and only {count} of the {int(total)} {prefix}* files are here.")
    logger.warning("The Hub is out of reach. Using the %d files of %s that were downloaded.", len(paths), repo)
    # A file in a snapshot links to one that is named after its hash.
    hashes = {name: path.resolve().name if path.is_symlink() else f"{commit} {name}" for name, path in paths.items()}
    return commit, {name: (path.stat().st_size, hashes[name]) for name, path in paths.items()}
