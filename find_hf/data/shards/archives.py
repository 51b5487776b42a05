"""The rows of an archive. Labels come from paths, or from files such as WebDataset's `7.cls` and `7.json`."""

import json
import logging
from collections import defaultdict
from typing import Any

from ...errors import ImageError, UsageError, one_line
from ...images.formats import HEAD, format_of, has_image_suffix
from ...images.inputs import faults_of_the_file
from ...labels import LABEL_NAMES
from ...sources.archives import Archived
from ...sources.containers import Container
from ...sources.streams import read_range
from ..files import END_BYTES
from ..layout import read_layout
from ..names import printable
from ..schema import Schema
from .describing import Rows, end_digest, fit_schema
from .shard import Shard

logger = logging.getLogger(__name__)

_LARGEST_FIELD = 2**20


def archive_rows(shard: Shard, container: Container, schema: Schema) -> Rows | None:
    """In the order of the images' names. A sample's fields are one for each extension, and its JSON file's keys."""
    images: dict[str, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
    fields: dict[str, dict[str, Any]] = defaultdict(dict)
    for file in container.archived():
        folder, slash, name = file.path.rpartition("/")
        if not file.open or name.startswith("."):
            continue
        stem, _, extension = name.partition(".")
        key, extension = folder + slash + stem, extension.lower()
        if has_image_suffix(name):
            images[key].append((extension, _located(file, shard)))
            continue
        with file.open() as opened:
            data = opened.read(_LARGEST_FIELD + 1)
            if format_of(data[:HEAD]) and key not in images:
                images[key].append((extension, _located(file, shard, data + opened.read())))
            elif len(data) <= _LARGEST_FIELD:
                fields[key][extension] = data.decode("utf-8-sig", errors="replace").strip()

    samples = []
    for key in sorted(images):
        own = _with_json_keys(fields.get(key, {}), f"In {shard.name}, {key}.json")
        chosen = [image for extension, image in images[key] if extension == schema.columns.get("image", extension)]
        if own and len(chosen) > 1:
            example = images[key][0][0]
            raise UsageError(f"In {shard.name}, {key} has several images. Choose one with --column image={example}.")
        own = {"label": own.get("cls")} | dict.fromkeys(dict(images[key])) | own | {"image": None}
        samples += [(image, own | {"image_path": image["path"]}) for image in chosen or [images[key][0][1]]]
    if not samples:
        return None
    schema = fit_schema(schema, sorted({name for _, own in samples for name in own}), shard.name)
    values = {name: [image[name] for image, _ in samples] for name in samples[0][0]}
    values |= {role: [own.get(name) for _, own in samples] for role, name in schema.columns.items()}
    # A plain tar file's subsets stay as they are, since stored revisions depend on them.
    if not shard.name.endswith(".tar") and not any(any(values.get(role, ())) for role in ("label", "generator")):
        values = _as_folders(values["path"], schema) | {name: cells for name, cells in values.items() if any(cells)}
    return values, schema


def _located(file: Archived, shard: Shard, data: Any = None) -> dict[str, Any]:
    if data is None and file.start >= 0:
        data = read_range(shard.whole(), file.start + max(file.size - END_BYTES, 0), min(file.size, END_BYTES))
    try:
        with faults_of_the_file():
            data, size = file.read() if data is None else data, file.size
    except ImageError as error:
        logger.warning("%s is damaged: %s", one_line(shard.file.address(file.name)), error)
        data, size = b"", 0
    digest = b"" if shard.file.hub else end_digest(data, size)
    return {
        "path": printable(file.path),
        "member": printable(file.name),
        "start": file.start,
        "size": size,
        "digest": digest,
    }


def _with_json_keys(fields: dict[str, Any], name: str) -> dict[str, Any]:
    try:
        value = json.loads(fields.pop("json", "{}"))
    except ValueError as error:
        raise UsageError(f"{name} is not JSON: {error}") from error
    return fields | (value if isinstance(value, dict) else {"json": value})


def _as_folders(paths: list[str], schema: Schema) -> dict[str, list[Any]]:
    """What the same files would mean if they were unpacked."""
    folders = [tuple(name for name in path.split("/")[:-1] if name not in ("", ".")) for path in paths]
    layout = read_layout(set(folders), schema)
    places = [layout.get(own) for own in folders]
    values = {role: [getattr(place, role, "") or None for place in places] for role in ("generator", "split", "kind")}
    return values | {"label": [place and LABEL_NAMES[place.label] for place in places]}
