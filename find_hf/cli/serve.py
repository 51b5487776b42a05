from functools import partial
from typing import Annotated, Any

import typer

from . import common


def serve(
    model: common.Model = "default",
    host: Annotated[str, typer.Option(help="The address to listen on. 0.0.0.0 is all of them.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 is any free one.")] = 8000,
    first_only: common.FirstOnly = False,
    pixels_only: common.PixelsOnly = False,
    trust_list: common.TrustList = None,
    precision: common.Precision = "auto",
    device: common.Device = "auto",
    runtime: common.Runtime = "auto",
    batch_size: common.BatchSize = None,
    generated_label: common.GeneratedLabel = None,
) -> None:
    """Score files that are POSTed to /detect. If FIND_HF_TOKEN is set, requests need it as their bearer token."""
    reading = {"pixels_only": pixels_only, "trust_list": trust_list, "generated_label": generated_label}
    running = {"precision": precision, "device": device, "runtime": runtime, "batch_size": batch_size}
    _serve(model, host, [port], **reading, **running, first_only=first_only)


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
    reading = {"pixels_only": pixels_only, "trust_list": trust_list, "generated_label": generated_label}
    _serve(model, "127.0.0.1", [port] if port else [*range(7860, 7960)], **reading, precision=precision, device=device)


def _serve(model: str, host: str, ports: list[int], **options: Any) -> None:
    from ..scoring.detector import Detector
    from ..serving import server

    server.serve(partial(Detector.load, model, **options), host, ports)
