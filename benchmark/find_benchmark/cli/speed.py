import contextlib
import json
import random
import sys
import tempfile
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from find_hf.cli import common
from find_hf.errors import UsageError


def speed(
    method: Annotated[list[str] | None, typer.Option(help="Methods to time, untrained; find by default.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="Finished models to time.")] = None,
    of: Annotated[
        Literal["scoring", "interfaces", "workers", "training", "harness"],
        typer.Option(
            help="Scoring; each --model through each interface, with default settings; decoding by the number of "
            "workers; a training step beside a timm loop; or find-bench run beside DetectZoo."
        ),
    ] = "scoring",
    images: Annotated[Path | None, typer.Option(exists=True, file_okay=False, help="Time on these files.")] = None,
    recipe: common.RecipeName = None,
    backbone: common.Backbone = None,
    no_pretrained: common.NoPretrained = False,
    reconstruction_model: Annotated[
        str | None, typer.Option(help="For dire and lare2; by default SD 1.5's architecture with random weights.")
    ] = None,
    assignments: common.Assignments = None,
    device: common.Device = "auto",
    precision: Annotated[list[str] | None, typer.Option(help="Any of auto, fp32, bf16 and int8.")] = None,
    runtime: common.Runtime = "auto",
    batch_size: common.BatchSize = None,
    compile: Annotated[bool, typer.Option("--compile", help="Compile our models first.")] = False,
    channels_last: Annotated[bool, typer.Option("--channels-last", help="For --of training.")] = False,
    seconds: Annotated[float, typer.Option(min=0, help="About how long each repeat lasts.")] = 4,
    repeats: Annotated[int, typer.Option(min=1)] = 3,
    process_repeats: Annotated[int, typer.Option(min=0, help="For --of interfaces: runs of a whole process.")] = 1,
    count: Annotated[int, typer.Option(min=1, help="The number of files for --of interfaces and workers.")] = 48,
    harness_images: Annotated[int, typer.Option(min=2, help="The size of the set for --of harness.")] = 200,
    output: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write every repeat as JSON.")] = None,
) -> None:
    """Time detectors against a stock fp32 ViT-B/16 pipeline, model-only and from files. Run nothing beside it."""
    from find_hf.scoring import Processes, pick_device
    from find_hf.sources import Scan
    from find_hf.storage import DEFAULT
    from find_hf.training import Hardware

    from ..report.markdown import markdown_tables
    from ..run.runner import describe_hardware
    from ..speed import detectors, interfaces, tables, timing, training, workers
    from ..speed.tasks import typical_files

    overrides = common.recipe_overrides(assignments, None, backbone, no_pretrained, reconstruction_model)
    chosen, precisions = pick_device(device), precision or ["auto"]
    if of != "scoring" and len(precisions) > 1:
        raise UsageError(f"--of {of} takes one precision.")
    if of in ("interfaces", "workers") and (method or precision or batch_size or compile or runtime != "auto"):
        raise UsageError(f"--of {of} times finished models with their default settings. Name them with --model.")
    if channels_last and of != "training":
        raise UsageError("--channels-last goes with --of training.")
    hardware = Hardware(str(chosen), precisions[0], compile=compile and of == "training", channels_last=channels_last)
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "openvino")[: 1 + (chosen.type == "cpu")])
    record: dict[str, Any] = {"format_version": 1, "setup": f"{describe_hardware(chosen)}, {versions}"}
    with contextlib.ExitStack() as stack, contextlib.redirect_stdout(sys.stderr):
        scratch, tasks = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        items = islice(Scan([str(images)]).items(), 10_000) if images else ()
        files = [item.content for item in items if isinstance(item.content, str)]
        random.Random(0).shuffle(files)  # Each task goes through them in turn, and any stretch must be typical.
        files = files or typical_files(scratch / "images")
        methods = method or ([] if model else ["find"]) if of in ("scoring", "harness") else []
        to_time = [
            *detectors.untrained_models(methods, recipe, overrides, precisions, chosen, scratch),
            *detectors.finished_models(model or [], precisions),
        ]
        if of == "interfaces":
            names = model or [DEFAULT]
            record[of] = interfaces.time_interfaces(names, files[:count], scratch, chosen, repeats, process_repeats)
        elif of == "workers":
            tasks = workers.worker_tasks(
                model[0] if model else DEFAULT, files[:count], stack.enter_context(Processes())
            )
        elif of == "training":
            tasks = training.training_tasks(files, overrides, hardware)
        elif of == "harness":
            from ..speed.harness import harness_tasks

            tasks = harness_tasks(to_time[0].folder, files, scratch / "data", harness_images, hardware)
        else:
            counts = {"repeats": repeats, "batch_size": batch_size}
            options: dict[str, Any] = {"seconds": seconds, "runtime": runtime, "compile": compile, **counts}
            record |= detectors.time_detectors(to_time, files, scratch, chosen, **options)
            untrained = no_pretrained or any(detectors.RANDOM_SD15 in one.name for one in to_time)
            whose = "The weights" if no_pretrained else f"{detectors.RANDOM_SD15} is SD 1.5's architecture. Its weights"
            record["notes"] = ["Our models are compiled."] * compile + [
                f"{whose} are random, which costs the same."
            ] * untrained
        if tasks:
            timing.measure(tasks.values(), seconds, repeats)
            record[of] = {name: task.rates for name, task in tasks.items()}
    print(markdown_tables(list(tables.speed_tables(record))))
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(json.dumps(record) + "\n")
