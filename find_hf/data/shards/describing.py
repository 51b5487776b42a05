"""The class, generator, split and name of a shard's rows, read by name and never by order."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ...errors import UsageError
from ...labels import GENERATED, LABEL_NAMES, REAL, label_from_name
from ..files import END_BYTES
from ..layout import Folders, class_folder, class_of_root
from ..names import SHARED, generator_name, is_category, known_generator, names_no_generator, split_in, split_named
from ..schema import COLUMN_HELP, LABEL_HELP, ROLES, Schema

# Lists of equal length, by role or by column of the index, and the schema by which they are read.
Rows = tuple[dict[str, list[Any]], Schema]
# The generator of reals whose own is given as `real`, as in Tiny-GenImage.
UNASSIGNED = "real"
_USUAL = {role: role for role in ROLES} | {"path": "image_path"}
# Community Forensics is known by its columns. Its publishers give 1 as generated.
_COMMUNITY = {"image": "image_data", "path": "image_name", "generator": "model_name", "kind": "real_source"}


class Described(NamedTuple):
    label: int
    generator: str
    split: str
    group: str
    kind: str
    id: str


def fit_schema(schema: Schema, present: Collection[str], shard: str, image: str = "image") -> Schema:
    """The schema with a column for each role that the shard has one for."""
    columns, labels = _USUAL | {"image": image}, schema.labels
    if {*_COMMUNITY.values(), "architecture"} <= set(present):
        columns, labels = columns | _COMMUNITY, labels or {"0": REAL, "1": GENERATED}
    columns = columns | dict(schema.columns)
    for name in (columns["image"], *schema.columns.values()):
        if name not in present:
            raise UsageError(
                f"{shard} has no {name!r} column. It has: {', '.join(present)}. {COLUMN_HELP} {LABEL_HELP}"
            )
    return Schema({role: name for role, name in columns.items() if name in present}, labels)


def end_digest(end: bytes, size: int) -> bytes:
    return hashlib.md5(b"%d " % size + end[-END_BYTES:], usedforsecurity=False).digest()


def is_community_forensics(schema: Schema) -> bool:
    return _COMMUNITY.items() <= schema.columns.items()


def describe_rows(
    values: Mapping[str, Sequence[Any]], schema: Schema, shard: str, fallback: str
) -> Iterator[Described]:
    """`values` has a list for each role that is known, and under `name` one for the images that have no path."""
    shard_label = class_of_root(PurePosixPath(shard).parent.name)

    @lru_cache(maxsize=4096)
    def describe(folder: str, value: Any, named: Any, split: Any, group: Any, kind: Any) -> Described:
        """With the folder that the image's id begins with in place of the id."""
        parts = PurePosixPath(folder).parts
        # The folders of an absolute path are its author's, and say nothing of the image.
        parts = parts[1:][-1:] if parts and (parts[0] == "/" or ":" in parts[0]) else parts
        at = class_folder(parts, schema, lambda at: parts[at].lower() != "deepfake")
        label = _label(value, shard_label if at is None else schema.label(parts[at]), schema, shard)
        if isinstance(named, str) and not (label == REAL and names_no_generator(named)):
            generator = UNASSIGNED if label == label_from_name(named) == REAL else generator_name(named)
        else:
            generator = _generator_in(parts[:at])
        # In ProGAN's folder, `train` may be the vehicle.
        split = split_named(_text(split)) or split_in("/".join(parts).replace("progan/train", "").split("/"))
        # Community Forensics lists for a generated image the real sets that it is compared with.
        kind = None if label == GENERATED and is_community_forensics(schema) else kind
        prefix = "/".join(parts) if len(parts) > 1 else f"{generator or fallback}/{LABEL_NAMES[label]}"
        generator = generator or (SHARED if label == REAL else fallback)
        return Described(label, generator, split, _text(group), _text(kind), prefix)

    roles = ("name", "path", "id", "label", "generator", "split", "group", "kind")
    for name, path, id, *cells in zip(*(values.get(role) or repeat(None) for role in roles), strict=False):
        folder, _, file = str(path or "").replace("\\", "/").rpartition("/")
        try:
            label, generator, split, group, kind, prefix = describe(folder, *cells)
        except TypeError:
            raise UsageError(f"{shard} has a list or a table where a label or name belongs. {COLUMN_HELP}") from None
        yield Described(label, generator, split, group, kind, id if isinstance(id, str) else f"{prefix}/{file or name}")


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _generator_in(folders: Folders) -> str:
    names = [name for name in folders if not split_named(name) and not is_category(name)]
    return known_generator(names) or "/".join(names)


def _label(value: Any, in_path: int | None, schema: Schema, where: str) -> int:
    named = schema.label(value)
    if named is not None and in_path is not None and named != in_path:
        raise UsageError(f"In {where}, an image is labelled {value!r}, which its path contradicts.")
    if (label := in_path if named is None else named) is None:
        found = "no label" if value is None else f"the label {value!r}"
        raise UsageError(
            f"Cannot tell the class of a row in {where}: it has {found} and no class in its path. "
            f"{LABEL_HELP} {COLUMN_HELP}"
        )
    return label
