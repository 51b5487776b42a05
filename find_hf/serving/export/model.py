"""A service's model, converted for OpenVINO."""

import json
import shutil
from pathlib import Path

from ...scoring.runtimes.converted import SETTINGS_FILE
from ...scoring.runtimes.converted_files import PREFIXES, converted_files
from ...scoring.runtimes.precisions import suits_int8
from ...storage.checksums import checksums
from ...storage.licensing import copy_card_and_licences
from ...storage.locating import CONFIG_FILE, CONVERTED_FILE, StoredModel
from ...storage.saving import writing_model

# Scoring reads none of these, and each can name a folder of this machine.
_UNUSED = ("_name_or_path", "backbone_source", "provenance")


def export_converted(stored: StoredModel, folder: Path) -> None:
    """In each form that `auto` may choose, since the processor that will run it is not known."""
    with writing_model(folder) as staging:
        for int8 in {False, suits_int8(stored)}:
            for name, path in converted_files(stored, int8).items():
                shutil.copyfile(path, staging / f"{PREFIXES[int8]}{name}")
        for path in staging.glob(f"*.{SETTINGS_FILE}"):
            settings = json.loads(path.read_bytes())
            settings["config"] = {key: value for key, value in settings["config"].items() if key not in _UNUSED}
            path.write_text(json.dumps(settings))
        converted = {"sha256": stored.sha256, "checksums": checksums(sorted(staging.iterdir()))}
        (staging / CONVERTED_FILE).write_text(json.dumps(converted, indent=1) + "\n")
        (staging / CONFIG_FILE).write_text(json.dumps(settings["config"], indent=1) + "\n")
        copy_card_and_licences(stored, staging)
