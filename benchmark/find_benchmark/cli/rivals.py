"""The command that lists the published detectors."""

import tomllib
from importlib.resources import files
from typing import Annotated

import typer


def rivals(bibtex: Annotated[bool, typer.Option("--bibtex", help="Print only the BibTeX entries.")] = False) -> None:
    """List the baselines, with their licences, the weights that --model takes by name, and BibTeX."""
    from find_hf.methods import get_method
    from find_hf.storage import RELEASED

    for name, paper in tomllib.loads((files("find_baselines") / "papers.toml").read_text(encoding="utf-8")).items():
        if not bibtex:
            source = f", code at github.com/{paper['code']}, licence: {paper['licence']}" if "code" in paper else ""
            print(f"--method {name}{source}")
            for release in get_method(name).releases:
                print(f"--model {RELEASED}{release.name}, trained on {release.data}")
        fields = paper | {"title": f"{{{paper['title']}}}"}  # The braces keep its capitals.
        lines = (f"  {key} = {{{fields[key]}}}," for key in ("title", "author", "booktitle", "year"))
        print(f"@inproceedings{{{name},", *lines, "}\n", sep="\n")
