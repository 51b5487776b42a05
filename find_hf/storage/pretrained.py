"""Handing any of our models to transformers, which cannot read a head that is stored without its backbone."""

from ..model import registration  # noqa: F401
from .cache import entry_for, filling, is_intact
from .figures import read_figures
from .licensing import copy_card_and_licences
from .loading import load_model, register_method
from .locating import DEFAULT, ModelName, resolve_model
from .quiet import no_progress_bars


@no_progress_bars()
def pretrained(model: ModelName = DEFAULT) -> str:
    """The path to give to `from_pretrained` or `pipeline`, for a folder, a Hub id, or a shipped detector.

    A head such as `default` is joined to its backbone once, in the Hugging Face cache.
    """
    stored = resolve_model(model)
    if not stored.is_head:
        register_method(stored)
        return str(stored.folder)
    entry = entry_for("whole", stored.sha256, ["model/*.py"], read_figures(stored))
    if not is_intact(entry):
        with filling(entry) as staging:
            for part in load_model(stored):
                part.save_pretrained(staging)
            copy_card_and_licences(stored, staging)
    return str(entry)
