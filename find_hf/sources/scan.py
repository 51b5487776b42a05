"""A scan: the paths that were given, and the images that they lead to."""

import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from ..errors import UsageError
from .items import STDIN, File, Item, PassedOver
from .nameset import NameSet
from .reading import IsDone, read
from .walking import Walk, is_clutter

if TYPE_CHECKING:
    from .hub_listing import HubPath

_MAX_KINDS, _MAX_NAMES = 100, 1000


class Scan:
    """`own_files` are what the run itself writes, perhaps into a folder that it scans.

    Attributes:
        passed_over: How many things of each kind were no images. `passed_over_names` has the first ones.
        commits: For each data set on the Hub, the commit that is read.
        streams: The paths that can be read only once: standard input and pipes.
        visited: The names of the files that were reached so far.
    """

    def __init__(
        self, paths: Sequence[str], own_files: Sequence[str | os.PathLike[str]] = (), videos: bool = False
    ) -> None:
        local = [path for path in paths if path != STDIN and not path.startswith("hf://")]
        _check_present(local)
        if STDIN in paths and (paths.count(STDIN) > 1 or sys.stdin is None or sys.stdin.isatty()):
            raise UsageError("Give - once, and pipe an image or an archive into the command.")
        self.paths, self.local, self._videos = paths, local, videos
        self.streams = [STDIN] * (STDIN in paths) + [path for path in local if _is_stream(path)]
        self.passed_over: Counter[str] = Counter()
        self.passed_over_names: list[str] = []
        self.visited = NameSet()
        self._own_files = {os.path.abspath(path) for path in own_files}
        self._on_hub: dict[str, HubPath] = {}
        self.commits: dict[str, str] = {}
        for address in (path for path in paths if path.startswith("hf://")):
            from . import hub_listing

            found = self._on_hub[address] = hub_listing.HubPath(address)
            if self.commits.setdefault(found.repo, found.pin()) != found.commit:
                raise UsageError(f"One scan reads one revision of {found.repo}.")

    def files(self) -> Iterator[File]:
        walk = Walk(filter(os.path.isdir, self.local))
        for path in self.paths:
            if path in self._on_hub:
                found = self._on_hub[path].files()
            elif path != STDIN and os.path.isdir(path):
                names = (name for name in walk.files(path) if os.path.abspath(name) not in self._own_files)
                found = (File.local(name, path) for name in names)
            else:
                found = iter([File.local(path)])
            for file in found:
                if not is_clutter(os.path.basename(file.name)):  # A shell's * brings it along.
                    self.visited.add(file.name)
                    yield file._replace(videos=self._videos)

    def items(self, is_done: IsDone = lambda *_: False) -> Iterator[Item]:
        """Raises `UsageError` if there is none."""
        is_empty = True
        for item in chain.from_iterable(read(file, is_done) for file in self.files()):
            if isinstance(item, PassedOver):
                self.pass_over(item)
            else:
                is_empty = False
                yield item
        if is_empty:
            passed_over = f": {self.describe_passed_over()}" if self.passed_over else ""
            raise UsageError(f"There are no images in {', '.join(self.paths)}{passed_over}.")

    def pass_over(self, item: PassedOver) -> None:
        is_listed = item.kind in self.passed_over or len(self.passed_over) < _MAX_KINDS
        self.passed_over[item.kind if is_listed else "other"] += 1
        if len(self.passed_over_names) < _MAX_NAMES:
            self.passed_over_names.append(item.address)

    def describe_passed_over(self) -> str:
        kinds = [f"{count} {kind}" for kind, count in self.passed_over.most_common()]
        return f"{self.passed_over.total()} passed over ({', '.join(kinds[:6])}{', ...' * (len(kinds) > 6)})"


def _check_present(paths: Sequence[str]) -> None:
    missing = [path for path in paths if not os.path.lexists(path)]
    if urls := [path for path in missing if re.match(r"(?i)(https?|ftp)://", path)]:
        raise UsageError(f"A URL is not fetched. Pipe it in: curl -fsSL {shlex.quote(urls[0])} | find-hf detect -")
    if missing:
        raise UsageError(f"There is no such file or folder: {', '.join(missing)}")


def _is_stream(path: str) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
