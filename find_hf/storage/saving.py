"""Writing model folders so that nothing of the user's is lost, and a kill leaves nothing half-written in use."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..disk.atomic import flush
from ..disk.locking import locked
from ..errors import UsageError
from .licensing import is_card_or_licence
from .locating import CONFIG_FILE
from .ownership import DECISIVE, LOCK_FILE, STAGING, TRAINING_FILES, has_our_checkpoint, model_files, write_list


def is_finished_model(folder: Path) -> bool:
    """`config.json` is written last."""
    return (folder / CONFIG_FILE).exists()


def check_model_output(folder: Path, overwrite: bool, *, resumes: bool = False) -> None:
    """Refuse a folder that is neither empty nor ours, and without `overwrite` one in which files would be replaced.

    A caller that `resumes` a training may replace what that training left.
    """
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, and the output must be a folder.")
    if not os.access(nearest := next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK):
        raise UsageError(f"Cannot write to {nearest}: it is read-only, or not yours.")
    old = model_files(folder)
    is_resumed = resumes and (old <= {*TRAINING_FILES} or has_our_checkpoint(folder))
    if not overwrite and (is_finished_model(folder) or (old and not is_resumed)):
        held = "a model" if is_finished_model(folder) else f"part of a model or of a training, such as {min(old)}"
        raise UsageError(f"{folder} already holds {held}. Choose another folder, or pass --overwrite.")


def claim_output(folder: Path) -> None:
    """Mark a folder as ours, before training writes its logs, metrics and checkpoints there."""
    ours = model_files(folder)
    _require_free(folder, {*DECISIVE, *TRAINING_FILES} - ours)
    write_list(folder, [folder / name for name in {*ours, *TRAINING_FILES}])


@contextmanager
def writing_model(folder: Path, overwrite: bool = True) -> Iterator[Path]:
    """A staging folder whose files then replace those of the model in `folder`. Writers to one folder take turns."""
    check_model_output(folder, overwrite)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(folder / LOCK_FILE):
            check_model_output(folder, overwrite)  # The writer before this one may have finished a model.
            for abandoned in folder.glob(f"{STAGING}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            with tempfile.TemporaryDirectory(dir=folder, prefix=STAGING) as staging:
                yield Path(staging)
                _replace_model(folder, Path(staging))
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise


def _replace_model(folder: Path, staging: Path) -> None:
    old = model_files(folder)
    theirs = {path.name for path in folder.iterdir()} - old
    new = [path for path in staging.iterdir() if not (is_card_or_licence(path) and path.name in theirs)]
    # Code that `save_pretrained` copies is the package's, whichever release put it there.
    _require_free(folder, theirs & {*DECISIVE, *(path.name for path in new if not path.match("*_find.py"))})
    for path in new:
        shutil.copymode(staging / CONFIG_FILE, path)  # safetensors writes files that only their owner can read.
        flush(path)
    write_list(folder, [*(folder / name for name in old), *new])  # After a kill, the files of both are ours.
    for name in sorted(old, key=lambda name: name != CONFIG_FILE):
        (folder / name).unlink()
    for path in sorted(new, key=lambda path: path.name == CONFIG_FILE):
        path.replace(folder / path.name)
    write_list(folder, [folder / path.name for path in new])


def _require_free(folder: Path, names: set[str]) -> None:
    for path in sorted(folder / name for name in names):
        if path.exists():
            raise UsageError(f"{path} is in the way, and find-hf did not write it. Move it elsewhere.")
