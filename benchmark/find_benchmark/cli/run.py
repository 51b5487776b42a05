"""`run`, and the two ablations, which are runs over variants of one recipe."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from find_hf.cli import Column, Labels, RealImages, common, open_with_options
from find_hf.errors import UsageError

from . import options

if TYPE_CHECKING:
    from ..run.detectors import DetectorOptions
    from ..run.plan import Plan
    from ..run.results import Result

logger = logging.getLogger(__name__)

_EPSILONS = (0, 5, 10, 20, 50, 100)


def run(
    data: common.Data,
    output: options.Output,
    model: options.Models = None,
    name: options.Names = None,
    trained_on: options.TrainedOn = None,
    model_version: options.ModelVersions = None,
    method: options.Methods = None,
    ablate: Annotated[
        Literal["noise", "epsilon"] | None,
        typer.Option(help="Train the paper's Table 3 (noise) or Figure 5 (epsilon, drawn to epsilon.png)."),
    ] = None,
    epsilon: Annotated[list[float] | None, typer.Option(min=0, help="The values for --ablate epsilon.")] = None,
    protocol: options.Protocol = "matrix",
    train_on: options.TrainOn = None,
    test_on: options.TestOn = None,
    tracks: options.Tracks = None,
    train_track: options.TrainTrack = "raw",
    recipe: options.RecipeName = None,
    epochs: common.Epochs = None,
    backbone: common.Backbone = None,
    no_pretrained: common.NoPretrained = False,
    reconstruction_model: common.ReconstructionModel = None,
    assignments: common.Assignments = None,
    seeds: options.Seeds = None,
    max_samples: common.MaxSamples = None,
    max_test_samples: options.MaxTestSamples = None,
    test_part: options.TestPart = None,
    generated_label: common.GeneratedLabel = None,
    column: Column = None,
    labels: Labels = None,
    real_images: RealImages = None,
    streaming: common.Streaming = False,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
    batch_size: common.BatchSize = None,
    micro_batch: common.MicroBatch = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the work, the download and a time estimate.")
    ] = False,
) -> None:
    """Train and test detectors on each subset, store their scores and print a summary.

    Rerun it to resume. Start it several times with one --output, and the jobs share the work.
    """
    methods = method or (["find"] if ablate else [])
    if not methods and not model:
        raise UsageError("Name a --method to train, or a finished --model.")
    if protocol == "sd14" and train_on:
        raise UsageError("Give --protocol sd14 or --train-on, not both.")
    if epsilon and ablate != "epsilon":
        raise UsageError("--epsilon goes with --ablate epsilon. For one value, use --set noise.epsilon=...")
    if ablate == "epsilon" and len(methods) > 1:
        raise UsageError("--ablate epsilon takes one method.")
    recipe_options = (recipe, epochs, backbone, no_pretrained, reconstruction_model, assignments)
    others = (seeds, train_on, max_samples, train_track != "raw", protocol != "matrix")
    if not methods and any([*recipe_options, *others]):
        raise UsageError("Training options need a --method. To test on fewer images, use --max-test-samples.")

    from find_hf.methods import get_method, share_overrides
    from find_hf.training import Hardware

    from ..analysis import ablations
    from ..run.forecast import Forecast
    from ..run.plan import Plan
    from ..run.runner import Evaluation
    from ..run.tracks import DEFAULT_TRACKS, get_track, get_tracks
    from ..run.variants import Variant

    overrides = common.recipe_overrides(assignments, epochs, backbone, no_pretrained, reconstruction_model)
    variants = [Variant(name, recipe, own) for name, own in share_overrides(methods, overrides).items()]
    if ablate == "noise":
        variants = [variant for base in variants for variant in ablations.noise_kind_variants(base)]
    elif ablate == "epsilon":
        variants = ablations.epsilon_variants(variants[0], epsilon or _EPSILONS)
    for variant in variants:  # A wrong recipe should stop the run now, not hours into it.
        get_method(variant.method).recipe(variant.recipe, variant.overrides)
    plan = Plan(
        tracks=get_tracks(tracks or DEFAULT_TRACKS),
        train_track=get_track(train_track),
        detectors=_detector_options(model or [], name or [], trained_on or [], model_version or [], generated_label),
        data=open_with_options(data, column, labels, real_images, streaming=streaming),
        variants=variants,
        train_on=["sd14"] if protocol == "sd14" else train_on or (),
        pooled=protocol == "pooled",
        test_on=test_on or (),
        seeds=seeds or (0,),
        max_samples=max_samples,
        max_test_samples=max_test_samples,
        test_part=test_part,
        dry_run=dry_run,
    )
    job = Evaluation(plan, output, Hardware(device, precision, micro_batch), batch_size)
    begin(plan)
    if dry_run:
        print(Forecast(job).text())
        return
    results = job.carry_out()
    if ablate == "epsilon" and not job.left_to_others and _prints():
        _draw_epsilon(results, output / "epsilon.png")
    finish(results)


def begin(plan: "Plan") -> None:
    from find_hf.data import summarise

    if _prints():
        logger.info("%s", summarise(plan.data, train=plan.train_on if plan.variants else None, test=plan.test_on))


def finish(results: Sequence["Result"]) -> None:
    """Print the summary. The exit status is 1 if a detector has no score for some image."""
    import numpy as np

    from ..report import summary

    if not _prints() or not results:
        return
    print(summary(results), end="")
    tested = (result.columns() for result in results if result.header.detector.kind != "control")
    if unscored := {id for columns in tested for id in columns.ids[np.isnan(columns.scores)]}:
        logger.warning("Files that cannot be read have no score: %d, such as %r.", len(unscored), min(unscored))
        raise typer.Exit(1)


def _prints() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _detector_options(
    models: list[str], names: list[str], trained_on: list[str], versions: list[str], label: str | None
) -> list["DetectorOptions"]:
    from ..run.detectors import DetectorOptions, is_code
    from ..run.functions import is_function

    def by_position(option: str, values: list[str]) -> dict[int, str]:
        functions = [at for at, model in enumerate(models) if is_function(model)]
        if values and len(values) not in (len(models), len(functions)):
            raise UsageError(f"Give {option} once for each --model, in the same order, or once for each function.")
        return dict(zip(range(len(models)) if len(values) == len(models) else functions, values, strict=False))

    code = [at for at, model in enumerate(models) if is_code(model)]
    if versions and len(versions) != len(code):
        raise UsageError("Give --model-version once for each function or DetectZoo detector, in the same order.")
    named, subsets = by_position("--name", names), by_position("--trained-on", trained_on)
    version = dict(zip(code, versions, strict=False))
    return [
        DetectorOptions(model, named.get(at, "").strip(), subsets.get(at), label, version.get(at, "").strip())
        for at, model in enumerate(models)
    ]


def _draw_epsilon(results: Sequence["Result"], path: Path) -> None:
    from ..analysis import ablations
    from ..analysis.boards import build_boards, measure
    from ..report.figures import draw_epsilon
    from ..report.wording import board_title

    board = build_boards(measure(results))[0]
    draw_epsilon(ablations.accuracy_by_epsilon(board), board_title(board), path)
