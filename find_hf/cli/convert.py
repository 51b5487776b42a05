import logging
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError
from ..storage.saving import check_model_output, writing_model
from . import common

logger = logging.getLogger(__name__)


def convert(
    checkpoint: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="The authors' .pth or .safetensors file.")
    ],
    method: Annotated[str, typer.Option(help="The detector that it belongs to, such as univfd or npr.")],
    output: Annotated[Path, typer.Option(help="The folder to write.")],
    trained_on: Annotated[
        str | None, typer.Option(help="The generator that it was trained on, if it is not a known release.")
    ] = None,
    reconstruction_model: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="For dire: the .pt file of OpenAI's ADM.")
    ] = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Turn a detector's released weights into a model folder that scores as its authors' code does."""
    check_model_output(output, overwrite)

    from ..data.names import generator_name
    from ..storage.quiet import no_progress_bars
    from ..storage.released import Released

    released = Released(checkpoint, trained_on and generator_name(trained_on.lower()), reconstruction_model)
    model, processor = released.convert(method)
    if reconstruction_model and not hasattr(model.config, "reconstruction_model"):
        raise UsageError(f"--reconstruction-model does not apply to {method}.")
    with writing_model(output, overwrite) as staging, no_progress_bars():
        model.save_pretrained(staging)
        processor.save_pretrained(staging)
    if released.trained_on or released.data:
        logger.info("Recorded as trained on %s.", released.data or released.trained_on)
    else:
        logger.info("Its contents match no release that we know. To record its generator, pass --trained-on.")
    print(output)
