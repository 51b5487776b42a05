"""The options of the commands that train and score."""

from pathlib import Path
from typing import Annotated, Literal

import typer

TRAINED_ON = "What it trained on: a subset of --data, all, or the name of other data."

Results = Annotated[
    list[Path], typer.Argument(metavar="DIR...", help="Output folders of find-bench run, or files of packed scores.")
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        help="Folders, Hub ids, default, fast, large, released:NAME, FILE.py:FUNCTION, "
        "or detectzoo:NAME with any ,KEY=VALUE."
    ),
]
Package = Annotated[
    str | None, typer.Option(help="For the HTML page: where its readers get find-hf, as an address that pip takes.")
]
Names = Annotated[list[str] | None, typer.Option(help="Each --model's name in the tables, in the same order.")]
TrainedOn = Annotated[list[str] | None, typer.Option(help=f"For each --model. {TRAINED_ON}")]
ModelVersions = Annotated[
    list[str] | None,
    typer.Option(
        help="For each function or DetectZoo detector: any text that you change whenever its code or weights change. "
        "Its scores are then reused. Without it, each run scores it anew."
    ),
]
Methods = Annotated[list[str] | None, typer.Option(help="Methods to train and test, by default as in their papers.")]
RecipeName = Annotated[
    str | None,
    typer.Option(
        help="A shipped recipe or a TOML file. The default is paper, where find-hf train has robust for find."
    ),
]
Output = Annotated[Path, typer.Option(help="The folder for scores and models. Finished work there is kept.")]
Protocol = Annotated[
    Literal["matrix", "sd14", "pooled"], typer.Option(help="Train on each subset, on SD 1.4 alone, or on all together.")
]
TrainOn = Annotated[list[str] | None, typer.Option(help="Train on these subsets only.")]
TestOn = Annotated[list[str] | None, typer.Option(help="Test on these subsets only.")]
Tracks = Annotated[list[str] | None, typer.Option("--track", help="Tracks to test on; raw and matched by default.")]
TrainTrack = Annotated[str, typer.Option(help="The track that training files go through.")]
Seeds = Annotated[list[int] | None, typer.Option("--seed", min=0, max=2**32 - 1, help="One model for each seed.")]
MaxTestSamples = Annotated[int | None, typer.Option(min=2, help="Test on a balanced sample of each subset.")]
TestPart = Annotated[
    int | None, typer.Option(min=2, help="Test on a fixed, balanced part of the whole test set: this many images.")
]
