"""What an output file was made with, so that only the same scan continues it."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ...disk.atomic import replacing
from ...errors import UsageError
from ...sources.items import Item
from ...sources.scan import Scan
from ..detector import Detector

FORMAT, VERSION = "find-hf scan", 2


@dataclass
class Record:
    """Attributes:
    model: The model's name, for people.
    fingerprint: The detector's, which covers its weights and how it reads metadata.
    folder: Hashes of the working folder that relative paths start from, as an absolute path and as seen from the
        output. One of the two still holds after a move. Empty if no path was relative.
    commits: For each data set on the Hub, the commit that was read.
    streams: For standard input and each pipe, a hash of the first image that came through it, or "" if unknown.
    first_row: The path and score of the first scored row, by which a file that was overwritten is noticed.
    """

    model: str
    fingerprint: str
    folder: list[str]
    commits: dict[str, str]
    streams: dict[str, str] = field(default_factory=dict)
    first_row: tuple[str, float] | None = None

    @classmethod
    def of(cls, scan: Scan, first: Item, detector: Detector, output: Path) -> "Record":
        """`first` is the scan's first image."""
        assert detector.stored
        streams = dict.fromkeys(scan.streams, "")
        if scan.paths[0] in streams and isinstance(first.content, bytes):
            streams[scan.paths[0]] = hashlib.sha256(first.content).hexdigest()
        folder = [] if all(map(os.path.isabs, scan.local)) else _working_folder(output)
        return cls(detector.stored.name, detector.fingerprint, folder, scan.commits, streams)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, "format_version": VERSION, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: bytes, path: Path) -> "Record":
        try:
            values = json.loads(text)
            format, version = values.pop("format"), values.pop("format_version")
            if (format, version) == (FORMAT, 1):
                return cls(**values | {"folder": list(map(_hash, values["folder"]))})
            if (format, version) == (FORMAT, VERSION):
                return cls(**values)
        except (ValueError, KeyError, TypeError, AttributeError):
            format = None
        if format == FORMAT:
            raise UsageError(f"{path} has format version {version}, and this release reads {VERSION}. Upgrade find-hf.")
        raise UsageError(f"{path} exists, and no scan wrote it. Choose another --output, or delete it.")

    @classmethod
    def load(cls, path: Path) -> "Record":
        return cls.from_json(path.read_bytes(), path)

    def save(self, path: Path, like: Path) -> None:
        with replacing(path, like) as partial:
            partial.write_text(self.to_json())

    def check_continues_as(self, new: "Record", path: Path) -> None:
        """Refuses a run whose rows would not belong with these. `new` takes over the folder if it has none."""
        if self.fingerprint != new.fingerprint:
            raise UsageError(
                f"{path} holds the rows of another model ({self.model}), or of one with another --pixels-only, "
                "--first-only, --trust-list or --generated-label. Choose another --output, or delete it."
            )
        if self.folder and not any(map(str.__eq__, self.folder, _working_folder(path))):
            raise UsageError(f"The paths in {path} start from another folder. Continue the scan from where it began.")
        new.folder = new.folder or self.folder
        for repo, commit in self.commits.items():
            if new.commits.get(repo, commit) != commit:
                raise UsageError(
                    f"{path} holds rows of another revision of {repo}. "
                    f"Continue with hf://datasets/{repo}@{commit}, or choose another --output."
                )


def _working_folder(output: Path) -> list[str]:
    here = os.getcwd()
    relative = os.path.relpath(here, output.parent.resolve()) if output.drive in ("", here[:2]) else here
    return [_hash(here), _hash(relative)]


def _hash(folder: str) -> str:
    """An output is passed on, and a folder's name may hold its owner's."""
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
