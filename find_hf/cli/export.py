from pathlib import Path
from typing import Annotated, Literal

import typer

from ..saving import check_model_output, writing_model
from . import common


def export(
    model: Annotated[str, typer.Argument(help="A folder, a Hub id or default.")],
    output: Annotated[Path, typer.Option(help="The folder to write.")],
    format: Annotated[
        Literal["transformers", "head"],
        typer.Option(help="transformers is a whole model; head leaves out a backbone that training did not change."),
    ] = "transformers",
    overwrite: common.Overwrite = False,
) -> None:
    """Write a model as a folder that from_pretrained loads offline."""
    check_model_output(output, overwrite)

    from ..head_format import save_head
    from ..loading import load_model

    common.quiet_libraries()
    network, processor = load_model(model)
    with writing_model(output) as staging:
        if format == "head":
            save_head(network, staging)
            processor.to_json_file(staging / "preprocessor_config.json")
        else:
            network.save_pretrained(staging)
            processor.save_pretrained(staging)
    print(output)
