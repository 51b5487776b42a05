"""The models that are named `released:NAME`: their authors' file is fetched, checked and converted once."""

import logging
import tempfile
from importlib.metadata import version
from pathlib import Path

from ..backbones import download_weights
from ..errors import UsageError
from ..github import SERVER, Gone, download_file
from ..methods import Release, get_method, method_names
from .cache import entry_for, filling, is_intact
from .quiet import no_progress_bars
from .released import Released

logger = logging.getLogger(__name__)


def find_release(name: str) -> tuple[str, Release]:
    """The release of this name, and its method."""
    known = {own.name: (method, own) for method in method_names() for own in get_method(method).releases}
    if name not in known:
        raise UsageError(f"There are no released weights {name!r}. Choose from: {', '.join(known)}.")
    return known[name]


def folder_of(release: Release) -> Path:
    """Where it is kept once it is converted."""
    return entry_for("released", release.digest, [], version("find-hf"))


def converted_release(name: str) -> Path:
    method, release = find_release(name)
    if not is_intact(folder := folder_of(release)):
        logger.info("Fetching %s of %s. Its authors' licence applies.", release.path, release.repo)
        with tempfile.TemporaryDirectory() as scratch:
            path = _fetch(release, Path(scratch))
            if not release.is_at(path):
                raise UsageError(f"{release.path} of {release.repo} does not have the expected hash, and is not used.")
            parts = Released(path).convert(method)
            with filling(folder) as staging, no_progress_bars():
                for part in parts:
                    part.save_pretrained(staging)
    return folder


def _fetch(release: Release, scratch: Path) -> Path:
    if release.is_on_hub:
        return download_weights(release.repo, release.path, release.commit)
    try:
        data = download_file(SERVER, release.repo, release.commit, release.path)
    except (Gone, OSError) as error:
        advice = "If you have the file, use find-hf convert."
        raise UsageError(f"Cannot fetch {release.path} of {release.repo} from GitHub: {error}\n{advice}") from error
    (path := scratch / Path(release.path).name).write_bytes(data)
    return path
