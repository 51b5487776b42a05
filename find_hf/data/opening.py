"""Opening a data set, wherever it is and whatever its form."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..images.formats import HEAD, has_image_suffix
from ..labels import label_from_name
from ..sources.containers import TABLES, container_kind
from ..sources.streams import read_range
from .catalog import Catalog
from .folders import scan_folder
from .listing import Splits, images_under
from .manifest import MANIFEST_SUFFIXES, read_manifest
from .names import printable
from .schema import Schema
from .shards import hub_shards, local_shard, shard_catalog, shards_among


def open_data(
    data: str | os.PathLike[str],
    *,
    streaming: bool = False,
    extra_real: Sequence[Path] = (),
    columns: Mapping[str, str] | None = None,
    labels: Mapping[Any, str] | None = None,
    real_images: Path | None = None,
) -> Catalog:
    """Open a folder of images, a CSV manifest, archives or tables, or a Hub data set (`owner/name[@revision]`).

    `columns` gives the data's own column for a role, as in `{"image": "image_data"}`, and `labels` the class of a
    value or folder name, as in `{0: "real", 1: "generated"}`. `real_images` is the folder of real images that goes
    with a folder of generated ones.
    """
    path, schema = _absolute(data), Schema.of(columns, labels)
    manifest = path.suffix.lower() in MANIFEST_SUFFIXES
    files = _shard_files(path)
    folder = path.is_dir() and not files
    if real_images and not folder:
        raise UsageError("--real-images goes with a folder of images only.")
    if extra_real and not (folder or manifest):
        raise UsageError("Extra photographs can be added to a folder of images or a CSV file only.")
    if folder:
        if columns:
            raise UsageError(f"{data} is a folder of images, and has no columns. Name a CSV file to use --column.")
        if not (splits := scan_folder(path, schema, real_images and _absolute(real_images), extra_real)):
            raise UsageError(f"There are no images in {data}.")
        return _catalog(printable(path.name), splits)
    if files:
        return shard_catalog(printable(path.name), [local_shard(*file, path) for file in files], schema)
    if manifest and path.is_file():
        return _catalog(*read_manifest(path, schema, extra_real))
    if path.exists():
        raise UsageError(f"{data} is not a folder, nor a CSV, zip, tar, Parquet or Arrow file.")
    if (manifest or container_kind(path.name)) and not str(data).startswith("hf://"):
        raise UsageError(f"There is no file {data}.")
    return shard_catalog(*hub_shards(str(data)), schema, streaming)


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))


def _catalog(name: str, splits: Splits) -> Catalog:
    return Catalog(name, lambda split, _: splits.get(split, {}))


def _shard_files(path: Path) -> list[tuple[Path, str]]:
    """Each with its kind."""
    names = [str(path)] if path.is_file() else shards_among(list(_walk(path)))
    kinds = (container_kind(name, read_range(name, 0, HEAD)) for name in names)
    files = [(Path(name), kind) for name, kind in zip(names, kinds, strict=True) if kind]
    if not files or path.is_file() or files[0][1] in TABLES:
        return files
    # Beside images, archives are what those came in. WebDataset shards may have a loose picture or two beside them.
    has_tar = any(name.endswith(".tar") for name in names)
    return [] if any("/" in id or not has_tar for _, id in images_under(path)) else files


def _may_hold_shards(parent: str, name: str) -> bool:
    """A class folder may hold images by the hundred thousand, so only its first entries are looked at."""
    if label_from_name(name) is None:
        return True
    try:
        with os.scandir(os.path.join(parent, name)) as entries:
            return not any(has_image_suffix(entry.name) for entry in islice(entries, 8))
    except OSError:
        return False


def _walk(root: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and _may_hold_shards(folder, name))
        # The cache-* and metadata.* files of `datasets` hold no images.
        wanted = (name for name in files if container_kind(name) and not name.startswith((".", "cache-", "metadata.")))
        yield from (os.path.join(folder, name) for name in sorted(wanted))
