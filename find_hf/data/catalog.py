"""Opening a data set, wherever it is, and choosing its generators and splits."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import HFValidationError

from ..errors import UsageError
from ..hub import HUB_ERRORS
from ..labels import label_from_name
from .folders import EXTRA_PHOTOS, scan_folder
from .imageset import ImageSet
from .names import UNSPLIT, generator_at, generator_name, known_generator, printable, split_in, table_order
from .shards import Shard, read_shards

# The mirrors are unofficial and may change, so they are read at a known revision unless another is named.
PINNED = {
    "nebula/GenImage-arrow": "3f4b9f921a673be09a93b335ed728cea0c6ecf33",
    "TheKernel01/Tiny-GenImage": "89c4fe9efd0ebc7ce5c7641ef57d578ccd639c69",
}
Role = Literal["train", "val", "test"]
# For each role, the splits that can serve it, best first. GenImage has no test split: its `val` is one.
_SPLITS_FOR = {"train": ("train", UNSPLIT), "val": ("val", "test"), "test": ("test", "val", UNSPLIT)}
_SHARD_SUFFIXES = (".arrow", ".parquet")


class Catalog:
    """A data set's images by generator and split. `read(split, generators)` may return more generators than asked."""

    def __init__(self, name: str, read: Callable[[str, Sequence[str]], dict[str, ImageSet]]) -> None:
        self.name, self._read = name, read
        self.remote = False

    def unsplit(self, generators: Sequence[str] = ()) -> dict[str, ImageSet]:
        """The images that are in no split, and so serve any role."""
        return self._read(UNSPLIT, [generator_name(name) for name in generators])

    def subsets(self, role: Role, generators: Sequence[str] = ()) -> dict[str, ImageSet]:
        """Each generator's images for a role, or only those of the generators named. It may be empty."""
        wanted = [generator_name(name) for name in generators]
        found: dict[str, ImageSet] = {}
        for split in _SPLITS_FOR[role]:
            if wanted and found.keys() >= set(wanted):
                break
            found = self._read(split, wanted) | found
        if missing := [name for name in wanted if name not in found]:
            # Asking for a name that no generator has lists those at hand without fetching any.
            present = sorted({name for split in _SPLITS_FOR[role] for name in self._read(split, ["?"])})
            has = f" It has them for: {', '.join(present)}." if present else ""
            raise UsageError(f"{self.name} has no {role} images for {', '.join(missing)}.{has}")
        keep = [name for name in found if not wanted or name in (*wanted, EXTRA_PHOTOS)]
        return {name: found[name] for name in sorted(keep, key=table_order)}

    def load(self, role: Role, generators: Sequence[str] = ()) -> ImageSet:
        """The subsets as one set."""
        subsets = list(self.subsets(role, generators).values())
        if not subsets:
            raise UsageError(f"{self.name} has no {role} split.")
        if len({id(subset.store) for subset in subsets}) > 1:
            raise UsageError(f"The generators of {self.name} name their {role} splits differently. Choose one.")
        columns = zip(*((part.positions, part.labels, part.generators) for part in subsets), strict=True)
        return ImageSet(subsets[0].store, *map(np.concatenate, columns))


def open_data(data: str | os.PathLike[str], *, streaming: bool = False, extra_real: Sequence[Path] = ()) -> Catalog:
    """Open a folder of images, local Arrow or Parquet files, or a Hub data set (`owner/name[@revision]`)."""
    path = Path(os.path.abspath(Path(data).expanduser()))
    shards = list(_local_shards(path))
    if extra_real and (shards or not path.is_dir()):
        raise UsageError("Extra photographs can be added to a folder of images only.")
    if shards:
        return _shard_catalog(printable(path.name), shards, _hash_local)
    if path.is_dir():
        sets = scan_folder(path, extra_real)
        if not sets:
            raise UsageError(f"There are no images in {data}. If it holds GenImage's archives, extract them first.")
        return Catalog(printable(path.name), lambda split, _: {g: s for (g, at), s in sets.items() if at == split})
    if path.exists():
        raise UsageError(f"{data} is neither a folder nor an Arrow or Parquet file.")
    return _hub_catalog(str(data), streaming)


def _local_shards(path: Path) -> Iterator[Shard]:
    root, files = (path.parent, [path]) if path.is_file() else (path, _shard_files(path))
    for file in files:
        if file.suffix in _SHARD_SUFFIXES:
            name = file.relative_to(root).as_posix()
            yield Shard(
                name, str(file), "", known_generator(name.split("/")[:-1]) or generator_at(root.parts), own=True
            )


def _shard_files(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        # Class folders hold images, by the hundred thousand. The cache-* and metadata.* files of `datasets` hold none.
        folders[:] = sorted(name for name in folders if not name.startswith(".") and label_from_name(name) is None)
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith((".", "cache-", "metadata.")))


def _hash_local(shard: Shard) -> Shard:
    """Size and both ends of the file: a shard is too large to read whole at each start."""
    with open(shard.location, "rb") as file:
        digest = hashlib.sha256(file.read(2**22))
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 2**22, 0))
        digest.update(file.read())
    return replace(shard, version=f"{size} {digest.hexdigest()}")


def _hub_catalog(data: str, streaming: bool) -> Catalog:
    repo, _, revision = data.partition("@")
    try:
        info = HfApi().dataset_info(repo, revision=revision or PINNED.get(repo))
    except HFValidationError:
        raise UsageError(f"There is no folder {data}.") from None
    except HUB_ERRORS as error:
        raise UsageError(f"{data} is not a folder, and cannot be read as a Hub data set: {error}") from error
    shards = [
        Shard(
            name,
            f"hf://datasets/{repo}@{info.sha}/{name}",
            str(info.sha),
            known_generator(PurePosixPath(name).parts[:-1]) or repo.rpartition("/")[2],
        )
        for name in sorted(file.rfilename for file in info.siblings or [])
        if name.endswith(_SHARD_SUFFIXES)
    ]
    if not shards:
        raise UsageError(f"{data} has no Arrow or Parquet files. Download and extract it, then name the folder.")

    def download(shard: Shard) -> Shard:
        try:
            return replace(shard, location=hf_hub_download(repo, shard.name, repo_type="dataset", revision=info.sha))
        except HUB_ERRORS as error:
            raise UsageError(f"Cannot fetch {shard.name} of {repo}: {error}") from error

    catalog = _shard_catalog(f"{repo}@{info.sha}", shards, (lambda shard: shard) if streaming else download)
    catalog.remote = True
    return catalog


def _shard_catalog(name: str, shards: Sequence[Shard], prepare: Callable[[Shard], Shard]) -> Catalog:
    by_split = defaultdict(list)
    for shard in shards:
        *folders, file = PurePosixPath(shard.name).parts
        by_split[split_in([*folders, *re.split(r"[-_.]", file)])].append(shard)
    opened: dict[tuple[Shard, ...], dict[str, ImageSet]] = {}

    def read(split: str, generators: Sequence[str]) -> dict[str, ImageSet]:
        # A shard in a generator's own folder is fetched only if that generator is wanted.
        needed = tuple(
            shard
            for shard in by_split[split]
            if not generators or known_generator(PurePosixPath(shard.name).parts[:-1]) in (None, *generators)
        )
        if needed not in opened:
            opened[needed] = read_shards([prepare(shard) for shard in needed]) if needed else {}
        return opened[needed]

    return Catalog(name, read)
