"""The options of the commands that train and score."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Results = Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of find-bench run.")]
Output = Annotated[Path, typer.Option(help="The folder for scores and models. Finished work there is kept.")]
Protocol = Annotated[Literal["matrix", "sd14"], typer.Option(help="Train on each subset, or on SD 1.4 alone.")]
TrainOn = Annotated[list[str] | None, typer.Option(help="Train on these subsets only, one model each.")]
TestOn = Annotated[list[str] | None, typer.Option(help="Test on these subsets only.")]
Tracks = Annotated[list[str] | None, typer.Option("--track", help="Tracks to test on; raw and matched by default.")]
TrainTrack = Annotated[str, typer.Option(help="The track that training files go through.")]
Seeds = Annotated[list[int] | None, typer.Option("--seed", min=0, max=2**32 - 1, help="One model for each seed.")]
MaxTestSamples = Annotated[int | None, typer.Option(min=2, help="Test on a balanced sample of each subset.")]
