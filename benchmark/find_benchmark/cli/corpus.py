"""The commands that rebuild our two sets of images from their public sources."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from find_hf.errors import UsageError

_GITHUB = "https://raw.githubusercontent.com"
Source = Annotated[str, typer.Option(help="Serves OWNER/REPO/COMMIT/PATH.")]


def corpus(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="The folder for images/ and labels.csv.")],
    clones: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Download nothing: read the clones at DIR/OWNER+NAME/repo."),
    ] = None,
    split: Annotated[Literal["train", "test"] | None, typer.Option(help="Fetch only this split.")] = None,
    clips: Annotated[bool, typer.Option("--clips", help="Fetch the videos instead, for clips/ and clips.csv.")] = False,
    additions: Annotated[
        bool, typer.Option("--additions", help="Fetch instead what no shipped model has met, for additions.csv.")
    ] = False,
    source: Source = _GITHUB,
) -> None:
    """Download the default detector's corpus (5.6 GB, for research use only) and check its hashes."""
    from ..corpus import ADDITIONS, CLIPS, MANIFEST, rebuild
    from ..corpus.fetching import download, read_clone

    read = partial(read_clone, clones) if clones else partial(download, source)
    if clips and additions:
        raise UsageError("Fetch --clips and --additions one after the other.")
    manifest = CLIPS if clips else ADDITIONS if additions else MANIFEST
    labels = folder / ("labels.csv" if manifest == MANIFEST else manifest.name)
    _finish(rebuild(manifest, labels, read, split), labels)


def sample(
    output: Annotated[Path, typer.Argument(help="The folder for sample/ and photos/.")], source: Source = _GITHUB
) -> None:
    """Download the sample behind the docs' figures (157 MB, for research use only) and check its hashes."""
    from ..sample import rebuild

    _finish(rebuild(output, source), output)


def _finish(problems: list[str], result: Path) -> None:
    for problem in problems:
        print(problem, file=sys.stderr)
    if problems:
        print(f"{len(problems)} files are missing or wrong. Rerun to try them again.", file=sys.stderr)
        raise typer.Exit(1)
    print(result)
