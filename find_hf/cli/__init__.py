"""The `find-hf` command."""

from . import common
from .calibrate import calibrate
from .common import create_app, run_app
from .convert import convert
from .data import Column, Labels, RealImages, data, open_with_options
from .detect import detect
from .examples import examples
from .export import export
from .serve import demo, serve
from .train import train

__all__ = ["Column", "Labels", "RealImages", "common", "create_app", "main", "open_with_options", "run_app"]

app = create_app("Tell diffusion-generated images from photographs.")
for command in (detect, serve, demo, calibrate, data, train, convert, export, examples):
    app.command()(command)


def main() -> None:
    run_app(app, "find-hf")
