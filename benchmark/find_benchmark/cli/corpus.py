"""The commands that rebuild our two sets of images from their public sources."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from find_hf.github import SERVER

Source = Annotated[str, typer.Option(help="Serves OWNER/REPO/COMMIT/PATH.")]


def corpus(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="The folder for images/ and labels.csv.")],
    clones: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Download nothing: read the clones at DIR/OWNER+NAME/repo."),
    ] = None,
    split: Annotated[Literal["train", "val", "test"] | None, typer.Option(help="Fetch only this split.")] = None,
    clips: Annotated[bool, typer.Option("--clips", help="Fetch the videos instead, for clips/ and clips.csv.")] = False,
    source: Source = SERVER,
) -> None:
    """Download the shipped detectors' corpus (7.1 GB, for research use only) and check its hashes."""
    from ..corpus import CLIPS, MANIFEST, rebuild
    from ..corpus.fetching import download, read_clone

    read = partial(read_clone, clones) if clones else partial(download, source)
    manifest, labels = (CLIPS, folder / CLIPS.name) if clips else (MANIFEST, folder / "labels.csv")
    _finish(rebuild(manifest, labels, read, split), labels)


def sample(
    output: Annotated[Path, typer.Argument(help="The folder for sample/ and photos/.")], source: Source = SERVER
) -> None:
    """Download a small set with generators of 2022 (157 MB, for research use only) and check its hashes."""
    from ..sample import rebuild

    _finish(rebuild(output, source), output)


def _finish(problems: list[str], result: Path) -> None:
    for problem in problems:
        print(problem, file=sys.stderr)
    if problems:
        print(f"{len(problems)} files are missing or wrong. Rerun to try them again.", file=sys.stderr)
        raise typer.Exit(1)
    print(result)
