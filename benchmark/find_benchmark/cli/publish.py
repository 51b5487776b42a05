"""The commands that write a model card, and that publish results on the Hub."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from find_hf.cli import common
from find_hf.disk import replacing
from find_hf.errors import UsageError

from . import options


def card(
    results: options.Results,
    output: Annotated[Path, typer.Option(help="Where the card's files go, such as the model's folder.")],
    model: Annotated[
        str | None, typer.Option(help="The model to describe: a folder, a Hub id, default, fast or large.")
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="Describe a recipe instead of a model.")] = None,
    method: Annotated[str, typer.Option(help="The recipe's method.")] = "find",
    backbone: common.Backbone = None,
    name: Annotated[str | None, typer.Option(help="The card's title.")] = None,
    sources: Annotated[str | None, typer.Option(help="Where the training images come from, in words.")] = None,
    notes: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A Markdown file of your own to include.")
    ] = None,
    license: Annotated[str, typer.Option(help="A Hub licence id. GenImage needs the default.")] = "cc-by-nc-sa-4.0",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the card that is there.")] = False,
) -> None:
    """Write a model card from the results in DIR."""
    if (model is None) == (recipe is None):
        raise UsageError("Give either --model or --recipe.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.+-]*", license := license.lower()):
        raise UsageError(f"The Hub would reject the licence {license!r}. Give its id, such as apache-2.0, or other.")
    if (output / "README.md").exists() and not overwrite:
        raise UsageError(f"{output} already has a README.md. Pass --overwrite to replace it.")

    try:
        own_text = notes.read_text(encoding="utf-8-sig") if notes else ""
    except UnicodeDecodeError:
        raise UsageError(f"{notes} must be saved as UTF-8.") from None

    from ..publish.card_sources import card_of_model, card_of_recipe

    if model is not None:
        found = card_of_model(model, results)
    else:
        found = card_of_recipe(method, recipe, common.recipe_overrides([], None, backbone, False), results)
    written = replace(found, name=name or found.name, license=license, sources=sources, notes=own_text)
    for file, text in written.files().items():
        with replacing(output / file) as staged:
            staged.write_text(text, encoding="utf-8", newline="\n")
        print(output / file)


def push(
    results: options.Results,
    repo_id: Annotated[str, typer.Argument(help="The data set repository, as OWNER/NAME.")],
    space: Annotated[str | None, typer.Option(help="Also publish the HTML page to this static Space.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Make a new repository public.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write the files to DIR/dry-run and send none.")] = False,
    package: options.Package = None,
) -> None:
    """Publish scores and tables, merged with those already in the repository."""
    from ..publish import pushing
    from ..run.results import read_results

    stored = read_results(*results)

    if dry_run:
        folder = results[0] / "dry-run" if results[0].is_dir() else results[0].with_suffix(".dry-run")
        print(*pushing.preview(stored, repo_id, folder, space, package), sep="\n")
    else:
        print(*pushing.push(stored, repo_id, public=public, space_id=space, package=package), sep="\n")
