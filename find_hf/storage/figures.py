"""A model's errors on a named test, kept in a file beside its weights. The report quotes them."""

import json
from pathlib import Path
from typing import NamedTuple

from .locating import FIGURES_FILE, StoredModel

FORMAT_VERSION = 1


class Figures(NamedTuple):
    """Of the `generated` images in `test` the model `missed` some, and of the `real` ones it `flagged` some."""

    test: str
    generated: int
    missed: int
    real: int
    flagged: int


def read_figures(model: StoredModel) -> Figures | None:
    """None if the file is absent or unreadable, or was written for other weights or another operating point."""
    try:
        stored = json.loads((model.folder / FIGURES_FILE).read_bytes())
        found = Figures(str(stored["test"]), *(int(stored[count]) for count in Figures._fields[1:]))
        is_usable = stored["format_version"] == FORMAT_VERSION and min(found.generated, found.real) > 0
        return found if is_usable and stored["model_sha256"] == model.sha256 else None
    except (OSError, ValueError, TypeError, KeyError):
        return None


def write_figures(figures: Figures, folder: Path) -> None:
    """They are tied to the model's files in `folder`, so write those first."""
    header = {"format_version": FORMAT_VERSION, "model_sha256": StoredModel(folder.name, folder, True).sha256}
    (folder / FIGURES_FILE).write_text(json.dumps(header | figures._asdict(), indent=1) + "\n")
