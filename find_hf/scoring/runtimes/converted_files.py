"""Finding the files of a model that is converted for OpenVINO: in the cache, or in an exported service."""

import logging
from pathlib import Path

from ...errors import ConversionError, UsageError
from ...storage.checksums import match
from ...storage.locating import StoredModel
from ...storage.openvino_core import ov
from .converted import SOURCES

logger = logging.getLogger(__name__)
# How an exported service's files start, without int8 and with it. bf16 is computed from the same files as fp32.
PREFIXES = ("float.", "int8.")


def converted_files(model: StoredModel, int8: bool) -> dict[str, Path]:
    """By the names in `converted`. A model that is not converted yet is converted first."""
    if not model.converted:
        return {path.name: path for path in _cached(model, int8).glob("[!.]*")}
    listed = [pair for pair in model.converted["checksums"] if pair[0].startswith(PREFIXES[int8])]
    if not listed:
        raise UsageError("This service holds no int8 form of its model. Use auto or fp32.")
    if not match(model.folder, listed):
        raise UsageError(f"The files in {model.folder} are damaged or incomplete. Copy or export them again.")
    return {name.removeprefix(PREFIXES[int8]): model.folder / name for name, _ in listed}


def _cached(model: StoredModel, int8: bool) -> Path:
    from ...storage.cache import entry_for, filling, is_intact

    entry = entry_for("compiled", model.sha256, SOURCES, int8, ov.__version__)
    if is_intact(entry):
        return entry
    from .conversion import convert

    logger.info("Preparing this model for OpenVINO%s, once.", " in int8" * int8)
    try:
        with filling(entry) as staging:
            convert(model, staging, int8)
    except OSError as error:
        raise ConversionError(f"Cannot write to the cache {entry.parent}: {error.strerror}.") from error
    except RuntimeError as error:  # As OpenVINO reports a full disk.
        raise ConversionError(f"Cannot convert this model: {str(error).strip().splitlines()[-1]}") from error
    return entry
