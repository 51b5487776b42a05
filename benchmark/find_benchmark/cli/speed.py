import json
import tempfile
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from find_hf.cli import common
from find_hf.errors import UsageError


def speed(
    method: Annotated[list[str] | None, typer.Option(help="Methods to time, untrained; find by default.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="Finished models to time.")] = None,
    images: Annotated[Path | None, typer.Option(exists=True, file_okay=False, help="Time on these files.")] = None,
    recipe: common.RecipeName = None,
    backbone: common.Backbone = None,
    no_pretrained: common.NoPretrained = False,
    reconstruction_model: common.ReconstructionModel = None,
    assignments: common.Assignments = None,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
    batch_size: common.BatchSize = None,
    compile: Annotated[bool, typer.Option("--compile", help="Compile our models first.")] = False,
    seconds: Annotated[float, typer.Option(min=0, help="About how long each repeat lasts.")] = 8,
    repeats: Annotated[int, typer.Option(min=1)] = 3,
    output: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write every repeat as JSON.")] = None,
) -> None:
    """Time detectors against a stock fp32 ViT-B/16 pipeline, model-only and from files. Run nothing beside it."""
    import torch

    from find_hf.files import walk_images
    from find_hf.loading import load_model
    from find_hf.methods import get_method, share_overrides
    from find_hf.scoring import Detector

    from .. import speed as timing
    from ..report.markdown import markdown_tables
    from ..runner import describe_hardware

    common.quiet_libraries()
    overrides = common.recipe_overrides(assignments, None, backbone, no_pretrained, reconstruction_model)
    networks = {Path(name).name: load_model(name) for name in model or []}
    for name, own in share_overrides(method or ([] if model else ["find"]), overrides).items():
        chosen = get_method(name)
        networks[name] = chosen.build(chosen.options(**chosen.recipe(recipe, own).model))
    detectors = {
        name: Detector(*parts, device=device, precision=precision, batch_size=batch_size, compile=compile)
        for name, parts in networks.items()
    }
    first = next(iter(detectors.values()))
    with tempfile.TemporaryDirectory() as scratch:
        files = list(islice(walk_images(str(images)), 10_000)) if images else timing.typical_files(Path(scratch))
        if not files:
            raise UsageError(f"There are no images in {images}.")
        subjects = [timing.stock_subject(files, first.device, first.batch_size)]
        subjects += [timing.detector_subject(name, detector, files) for name, detector in detectors.items()]
        timing.measure(subjects, first.device, seconds, repeats)

    title = f"{describe_hardware(first.device)}, torch {torch.__version__}, batches of {first.batch_size}"
    notes = ["Our models are compiled."] * compile + ["Weights are random, which costs the same."] * no_pretrained
    print(markdown_tables([timing.speed_table(subjects, title, " ".join(notes))]))
    if output:
        rows = [{"name": s.name, "precision": s.precision, "images_per_second": s.rates} for s in subjects]
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(
            json.dumps({"format_version": 1, "setup": title, "notes": notes, "rows": rows}, indent=1) + "\n"
        )
