import json
import logging
import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..errors import UsageError
from ..storage.saving import check_model_output
from . import common
from .data import Column, Labels, RealImages, open_with_options

logger = logging.getLogger(__name__)


def train(
    data: common.Data,
    output: Annotated[Path, typer.Option(help="The model's folder. An unfinished run there is resumed.")],
    generator: Annotated[list[str] | None, typer.Option(help="Train on this subset; all by default.")] = None,
    method: Annotated[str | None, typer.Option(help="An installed method; find by default.")] = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            help="A shipped recipe's name, or a TOML file. For find the default here is robust, "
            "whereas find-bench trains paper."
        ),
    ] = None,
    start_from: Annotated[
        str | None,
        typer.Option("--from", help="Go on from a finished model: a folder, a Hub id, default, fast or large."),
    ] = None,
    epochs: common.Epochs = None,
    max_samples: common.MaxSamples = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    backbone: common.Backbone = None,
    no_pretrained: common.NoPretrained = False,
    reconstruction_model: common.ReconstructionModel = None,
    assignments: common.Assignments = None,
    select_on: Annotated[
        Literal["holdout", "val"] | None,
        typer.Option(help="Choose the best epoch on a part of train (the default), or on val as the paper does."),
    ] = None,
    column: Column = None,
    labels: Labels = None,
    real_images: RealImages = None,
    extra_real: common.ExtraReal = None,
    streaming: common.Streaming = False,
    device: common.Device = "auto",
    precision: Annotated[Literal["auto", "fp32", "bf16", "fp16"], typer.Option(help="Mixed precision.")] = "auto",
    micro_batch: common.MicroBatch = None,
    workers: Annotated[
        int | None,
        typer.Option(min=0, help="Processes that decode images; by default the cores less two, up to 14 (2 on a CPU)."),
    ] = None,
    checkpoint_seconds: Annotated[
        float | None, typer.Option(min=0, help="Also save this often within an epoch; 600 by default.")
    ] = None,
    compile: Annotated[bool, typer.Option("--compile", help="Run the training steps through torch.compile.")] = False,
    channels_last: Annotated[
        bool, typer.Option("--channels-last", help="Keep tensors channels-last, for convolutions on a GPU.")
    ] = False,
    tracker: Annotated[
        list[str] | None, typer.Option(help="One of accelerate's trackers, such as wandb; tensorboard by default.")
    ] = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Train a detector. For several processes: accelerate launch -m find_hf train ...

    The recipe robust fits a head on a frozen backbone. The others fine-tune the network, and only they take --epochs,
    --select-on, --micro-batch, --workers, --checkpoint-seconds, --compile and --channels-last.
    """
    check_model_output(output, overwrite, resumes=True)

    from .. import training
    from ..data.summary import summarise
    from ..methods import get_method

    overrides = common.recipe_overrides(assignments, epochs, backbone, no_pretrained, reconstruction_model)
    if select_on:
        overrides["selection.on"] = select_on
    start = training.Start.locate(start_from) if start_from else None
    if start and method not in (None, start.method):
        raise UsageError(f"{start_from} is a model of the method {start.method}, not of {method}.")
    method = start.method if start else method or "find"
    chosen = get_method(method)
    job = training.Job(
        method,
        start.recipe(recipe, overrides) if start else chosen.recipe(recipe or chosen.user_recipe, overrides),
        open_with_options(data, column, labels, real_images, streaming=streaming, extra_real=extra_real),
        generators=generator or (),
        max_samples=max_samples,
        seed=seed,
        start=start,
    )
    hardware = training.Hardware(
        device, precision, micro_batch, workers, checkpoint_seconds, tracker or ["tensorboard"], compile, channels_last
    )
    job.trainer.check(hardware)
    if is_main := os.environ.get("RANK", "0") == "0":
        logger.info("%s", summarise(job.data, train=job.generators, test=None))
    record = training.train(job, output, hardware, overwrite)
    if is_main:
        summary = {"model": str(output), "method": method, "recipe": job.recipe.name, "damaged": record["damaged"]}
        print(json.dumps(summary | record["best"]))
