import json
from typing import Annotated

import typer

from find_hf.cli import common
from find_hf.disk import replacing

from . import options


def leave_out(
    data: common.Data,
    output: options.Output,
    extra_real: common.ExtraReal = None,
    recipe: common.RecipeName = "robust",
    backbone: common.Backbone = None,
    no_pretrained: common.NoPretrained = False,
    assignments: common.Assignments = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    by_folds: Annotated[
        bool, typer.Option("--by-folds", help="Test the training images, in folds that keep each publisher whole.")
    ] = False,
    device: common.Device = "auto",
    precision: common.Precision = "auto",
) -> None:
    """Estimate the robust recipe on unseen sources, by leaving each generator and kind of photograph out in turn."""
    from find_hf.data import open_data
    from find_hf.methods import get_method
    from find_hf.training import Hardware, Job

    from ..report.left_out import FORMAT_VERSION, RECORD_FILE, left_out_section
    from ..report.markdown import to_markdown
    from ..run.leave_out import leave_out as measure

    chosen = get_method("find").recipe(recipe, common.recipe_overrides(assignments, None, backbone, no_pretrained))
    job = Job("find", chosen, open_data(data, extra_real=extra_real or ()), seed=seed)
    record = {"format_version": FORMAT_VERSION} | measure(job, Hardware(device, precision), by_folds)
    with replacing(output / RECORD_FILE) as partial:
        partial.write_text(json.dumps(record, separators=(",", ":")) + "\n")
    print(to_markdown([left_out_section(record)]), end="")
