"""`find-hf demo`: a local page on which to try one image."""

from importlib.util import find_spec
from typing import Annotated

import typer

from ...errors import UsageError
from .. import common


def demo(
    model: common.Model = "default",
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default the first free one from 7860.")] = None,
    pixels_only: common.PixelsOnly = False,
    trust_list: common.TrustList = None,
    precision: common.Precision = "auto",
    device: common.Device = "auto",
    generated_label: common.GeneratedLabel = None,
) -> None:
    """Serve a page, to this machine only, on which to drop or paste an image. Programs can POST one to /detect."""
    if find_spec("gradio") is None:
        raise UsageError("The demo needs Gradio. In find-hf's folder, run: pip install '.[demo]'")

    from ...scoring.detector import Detector
    from ...serving.server import serve

    detector = Detector.load(
        model,
        pixels_only=pixels_only,
        trust_list=trust_list,
        generated_label=generated_label,
        precision=precision,
        device=device,
    )
    assert detector.stored
    serve(detector, detector.stored.name, "127.0.0.1", port)
