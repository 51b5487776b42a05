import os
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import chain, tee
from typing import Annotated, Literal

import typer

from ..errors import ImageError, UsageError
from ..labels import verdict
from ..rows import FORMATS
from . import common


def detect(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Image files, and folders to walk.")],
    model: Annotated[str, typer.Option(help="A folder, a Hub id or default.")] = "default",
    format: Annotated[Literal["table", "jsonl", "csv"], typer.Option(help="How rows are printed.")] = "table",
    precision: common.Precision = "auto",
    device: common.Device = "auto",
    batch_size: common.BatchSize = None,
    compile: Annotated[bool, typer.Option("--compile", help="Compile the model first, for long GPU runs.")] = False,
    generated_label: common.GeneratedLabel = None,
) -> None:
    """Score images. Above 0.5 means generated. Exits with 1 if some image has no score."""
    if missing := [path for path in paths if not os.path.lexists(path)]:
        raise UsageError(f"There is no such file or folder: {', '.join(missing)}")

    from ..files import is_clutter, walk_images
    from ..scoring import Detector

    wanted = (path for path in paths if not is_clutter(os.path.basename(path)))  # A shell's * brings it along.
    files = chain.from_iterable(walk_images(path) if os.path.isdir(path) else [path] for path in wanted)
    if (first := next(files, None)) is None:
        raise UsageError(f"There are no images in {', '.join(paths)}.")
    common.quiet_libraries()
    detector = Detector.load(
        model,
        device=device,
        precision=precision,
        batch_size=batch_size,
        compile=compile,
        generated_label=generated_label,
    )
    counts: Counter[str] = Counter()

    def results() -> Iterator[tuple[str, float | ImageError]]:
        names, sources = tee(chain([first], files))
        for name, result in zip(names, detector.score_many(sources), strict=True):
            counts["without a score" if isinstance(result, ImageError) else verdict(result)] += 1
            yield name, result

    for line in FORMATS[format](results()):
        print(line, flush=True)
    summary = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
    print(f"{summary} ({detector.device}, {detector.precision})", file=sys.stderr)
    raise typer.Exit(1 if counts["without a score"] else 0)
