"""What all who read from the Hub share: its errors and its cache."""

from huggingface_hub import CachedRevisionInfo, scan_cache_dir
from huggingface_hub.errors import CacheNotFound, EntryNotFoundError, HfHubHTTPError, HFValidationError

# The client's HTTP library differs between its releases; its base error is the one that HfHubHTTPError extends.
_TRANSPORT_ERROR = next(base for base in HfHubHTTPError.__mro__ if base.__name__ == "HTTPError")
# For a repository that is missing, refused or out of reach.
HUB_ERRORS: tuple[type[Exception], ...] = (OSError, EntryNotFoundError, _TRANSPORT_ERROR)
# Also for a name that cannot be a repository's.
NOT_FETCHED: tuple[type[Exception], ...] = (HFValidationError, *HUB_ERRORS)


def cached_revisions(model: str) -> list[CachedRevisionInfo]:
    """A model's revisions on this machine: `main`, then the newest first.

    For when the Hub is out of reach. Its client overlooks a model that was fetched by commit, or by diffusers.
    """
    try:
        repos = [repo for repo in scan_cache_dir().repos if (repo.repo_type, repo.repo_id) == ("model", model)]
    except CacheNotFound:
        return []
    revisions = (revision for repo in repos for revision in repo.revisions)
    return sorted(revisions, key=lambda revision: ("main" in revision.refs, revision.last_modified), reverse=True)
