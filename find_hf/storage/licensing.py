"""A model's card, licence and test figures, which go wherever its weights go."""

import shutil
from pathlib import Path

from .figures import read_figures, write_figures
from .locating import StoredModel

CARD_FILE, PLOT_FILE = "README.md", "reliability.svg"
CARD_AND_LICENCES = (CARD_FILE, PLOT_FILE, "LICENSE*", "LICENCE*", "NOTICE*")
# What stays true of a model whose weights have changed. Its results do not.
_LASTING = ("license", "license_name", "license_link", "library_name", "pipeline_tag", "tags")


def is_card_or_licence(path: Path) -> bool:
    return any(map(path.match, CARD_AND_LICENCES))


def copy_card_and_licences(source: StoredModel, folder: Path, change: str | None = None) -> None:
    """To call once `folder` holds the model.

    With `change`, such as "recalibrated", the source's figures no longer hold, and its card becomes a short one.
    """
    if not change and (figures := read_figures(source)):
        write_figures(figures, folder)
    for path in source.folder.iterdir():
        if is_card_or_licence(path) and path.is_file() and not (change and path.name == PLOT_FILE):
            shutil.copyfile(path, folder / path.name)
    if change and (folder / CARD_FILE).exists():
        from huggingface_hub import ModelCard, ModelCardData
        from yaml import YAMLError

        try:
            stated = ModelCard.load(folder / CARD_FILE, ignore_metadata_errors=True).data.to_dict()
        except (ValueError, YAMLError):
            stated = {}
        data = ModelCardData(**{key: stated[key] for key in _LASTING if key in stated})
        text = f"The detector `{source.name}`, {change} with find-hf. Its licence still applies; its figures do not."
        ModelCard(f"---\n{data.to_yaml()}\n---\n\n{text}\n").save(folder / CARD_FILE)
