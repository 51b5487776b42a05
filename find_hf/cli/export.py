from pathlib import Path
from typing import Annotated, Literal

import typer

from ..errors import UsageError
from ..storage.licensing import CARD_AND_LICENCES
from ..storage.locating import resolve_model
from ..storage.saving import check_model_output
from . import common


def export(
    model: Annotated[str, typer.Argument(help="A folder, a Hub id, default, fast or large.")],
    output: Annotated[Path, typer.Option(help="The folder to write.")],
    format: Annotated[
        Literal["transformers", "head", "onnx", "openvino", "service", "space"],
        typer.Option(
            help="transformers is a whole model; head leaves out a backbone that training did not change; "
            "service, or space, is find-hf serve as a folder for Docker, a Space or an Endpoint."
        ),
    ] = "transformers",
    overwrite: common.Overwrite = False,
    generated_label: common.GeneratedLabel = None,
) -> None:
    """Write a model as a folder that from_pretrained loads offline, for another runtime, or as a service."""
    is_service = format in ("service", "space")
    if generated_label and not is_service:
        raise UsageError("--generated-label needs --format service.")
    stored = resolve_model(model, also=CARD_AND_LICENCES)
    if is_service:
        from ..serving.export import export_service

        export_service(stored, output, overwrite, generated_label)
        print(output)
        return
    if format in ("onnx", "openvino") and stored.folder.resolve() == output.resolve():
        raise UsageError("That would replace the model with its export. Choose another folder.")
    check_model_output(output, overwrite)

    from ..storage.exporting import export_model
    from ..storage.loading import load_model

    export_model(*load_model(stored), output, format, overwrite=overwrite, source=stored)
    print(output)
