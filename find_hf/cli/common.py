"""What the commands share. Like them, it imports nothing heavy until a command runs."""

import io
import logging
import os
import re
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..errors import UsageError

Data = Annotated[
    str,
    typer.Option(
        help="A folder, a CSV file, an archive, Parquet or Arrow files, or a Hub data set as OWNER/NAME[@REVISION]."
    ),
]
ExtraReal = Annotated[
    list[Path] | None, typer.Option(exists=True, file_okay=False, help="A folder of further photographs.")
]
Streaming = Annotated[bool, typer.Option("--streaming", help="Keep at most 16 GiB of a Hub data set on disk.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16", "int8"],
    typer.Option(help="auto is the fastest that changes almost no verdict. fp32 is exact. int8 is for a CPU."),
]
Runtime = Annotated[Literal["auto", "torch", "openvino"], typer.Option(help="auto is OpenVINO for FIND on a CPU.")]
Model = Annotated[str, typer.Option(help="A folder, a Hub id, default, fast or large.")]
BatchSize = Annotated[int | None, typer.Option(min=1, help="Images scored at once.")]
GeneratedLabel = Annotated[
    str | None, typer.Option(help="The model's labels for generated, as sd or sd,flux, if their names do not say.")
]
FirstOnly = Annotated[
    bool, typer.Option("--first-only", help="Score only the largest picture of each first frame, and no video.")
]
PixelsOnly = Annotated[bool, typer.Option("--pixels-only", help="Ignore what files declare about their origin.")]
TrustList = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="A PEM file of authorities whose Content Credentials you trust."),
]
RecipeName = Annotated[str | None, typer.Option(help="A shipped recipe's name, or a TOML file.")]
Epochs = Annotated[int | None, typer.Option(min=1, help="Replaces the recipe's number of epochs.")]
Backbone = Annotated[str | None, typer.Option(help="A short name such as clip-vit-b16, or any timm name.")]
NoPretrained = Annotated[bool, typer.Option("--no-pretrained", help="Start the backbone from random weights.")]
ReconstructionModel = Annotated[str | None, typer.Option(help="For dire and lare2: a diffusers folder or Hub id.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", help="Change a recipe key, as in noise.epsilon=20.")]
MaxSamples = Annotated[int | None, typer.Option(min=4, help="Train on a balanced sample of this many images.")]
MicroBatch = Annotated[int | None, typer.Option(min=1, help="Images per pass; the rest of a batch is accumulated.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a model that is already in the output folder.")]


def create_app(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run_app(app: typer.Typer, name: str, arguments: Sequence[str] | None = None) -> None:
    """Results go to standard output and messages to standard error. A run that cannot finish exits with 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    handler = logging.StreamHandler()
    for package in ("find_hf", "find_benchmark"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING)
    try:
        app(arguments, prog_name=name)
    except Exception as error:  # Python's own status would be 1, which here means that some images have no score.
        if (message := _explain(error)) is None:
            traceback.print_exc()
        else:
            print(f"Error: {message}", file=sys.stderr)
        with suppress(OSError):
            sys.stdout.flush()
            sys.exit(2)
        os._exit(2)  # Standard output is on a full disk. Python would try it again, and change the status.


def _explain(error: Exception) -> str | None:
    """The message for a wrong call or a failing machine. Anything else is a bug, and needs its traceback."""
    if isinstance(error, UsageError):
        return str(error)
    if isinstance(error, MemoryError) or re.search(r"out of memory|can't allocate memory", str(error)):
        return "Out of memory. Try a smaller --batch-size, or in training a smaller --micro-batch."
    if isinstance(error, OSError):
        return f"{error.strerror}: {error.filename}" if error.strerror and error.filename else str(error)
    # The writers of safetensors, PyTorch and OpenVINO report the system's errors as errors of their own.
    if re.search(r"file write failed|iostream error", str(error)):
        return f"Cannot write a file. Is the disk full? ({error})"
    return str(error) if re.search(r"\(os error \d+\)|No space left", str(error)) else None


def recipe_overrides(
    assignments: Sequence[str] | None,
    epochs: int | None,
    backbone: str | None,
    no_pretrained: bool,
    reconstruction_model: str | None = None,
) -> dict[str, Any]:
    from ..recipes import parse_overrides

    named = {"epochs": epochs, "model.backbone": backbone, "model.pretrained": False if no_pretrained else None}
    named["model.reconstruction_model"] = reconstruction_model
    return parse_overrides(assignments or []) | {key: value for key, value in named.items() if value is not None}
