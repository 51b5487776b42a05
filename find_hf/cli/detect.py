import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ..errors import ImageError, UsageError
from . import common

if TYPE_CHECKING:
    from ..scoring.assessment import Assessment
    from ..scoring.output import OutputFile

    Results = Iterable[tuple[str, Assessment | ImageError]]

_PATHS = "Images, folders, zip, tar, Parquet or Arrow files, hf://datasets/OWNER/NAME, or - for standard input."


def detect(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help=_PATHS)],
    model: common.Model = "default",
    format: Annotated[Literal["table", "jsonl", "csv"], typer.Option(help="How rows are printed.")] = "table",
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write rows to a .jsonl, .csv or .parquet file. Run again to resume."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, metavar="OUT.html", help="Also write a page with thumbnails.")
    ] = None,
    pixels_only: common.PixelsOnly = False,
    trust_list: common.TrustList = None,
    engine: Annotated[
        Literal["local", "ray"], typer.Option(help="ray scores on the cluster at RAY_ADDRESS, or starts one here.")
    ] = "local",
    workers: Annotated[
        int | None, typer.Option(min=1, help="Detectors on Ray. By default one for each GPU, or else for each machine.")
    ] = None,
    precision: common.Precision = "auto",
    device: common.Device = "auto",
    runtime: common.Runtime = "auto",
    batch_size: common.BatchSize = None,
    compile: Annotated[bool, typer.Option("--compile", help="Compile the model first, for long GPU runs.")] = False,
    generated_label: common.GeneratedLabel = None,
) -> None:
    """Score images. Above 0.5 means generated. Exits with 1 if some image has no score."""
    on_ray = engine == "ray"
    if on_ray and report:
        raise UsageError("--report needs --engine local.")
    if workers and not on_ray:
        raise UsageError("--workers needs --engine ray.")
    if report:
        _check_report(report)

    from ..scoring.cluster import check_for_ray, scan_on_ray
    from ..scoring.detector import Detector
    from ..scoring.output import OutputFile
    from ..scoring.output.record import Record
    from ..sources.entries import with_paths
    from ..sources.pathset import PathSet
    from ..sources.scan import Scan
    from .report import reporting

    file = OutputFile(output) if output else None
    scan = Scan(paths, [*(file.own_files if file else []), *filter(None, [report])])
    if on_ray:
        check_for_ray(scan)
    # A report shows every image, so with one, those that have a row are scored again.
    done = file.done if file and not report else PathSet()
    entries = scan.entries(done)
    if (first := next(entries, None)) is None:
        passed_over = f": {scan.describe_passed_over()}" if scan.passed_over else ""
        raise UsageError(f"There are no images in {', '.join(paths)}{passed_over}.")

    options: dict[str, Any] = {"pixels_only": pixels_only, "trust_list": trust_list, "generated_label": generated_label}
    load = partial(Detector.load, model, **options, precision=precision, runtime=runtime, batch_size=batch_size)
    load = partial(load, device=device, compile=compile)
    # On Ray this one scores nothing: it fails early, and says which model the workers must have.
    detector = load(device="cpu", compile=False) if on_ray else load()
    assert detector.stored

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"PIL\.")  # They are about damaged metadata, and name no file.
        if file:
            stack.enter_context(file.writing(Record.of(scan, first, detector, file.path)))
            if file.counts:
                print(f"Continuing {file.path}, which has {file.counts.total()} rows.", file=sys.stderr)
        entries = chain([] if first.path in done else [first], entries)
        results: Any
        if on_ray:
            scan.passed_over.clear()
            results = scan_on_ray(scan, done, load, detector.fingerprint, device, workers)
        elif report:
            results = reporting(detector, entries, report, detector.stored.name)
        else:
            results = with_paths(detector.assess_many, entries)
        stack.enter_context(closing(results))
        counts = _store(results, file) if file else _print(results, format)

    summary = sorted((label or "without a score", count) for label, count in counts.items())
    parts = [f"{count} {kind}" for kind, count in summary] + [scan.describe_passed_over()] * bool(scan.passed_over)
    ran_on = "ray" if on_ray else f"{detector.runtime.name}, {detector.runtime.device}, {detector.runtime.precision}"
    print(f"{', '.join(parts)} ({ran_on})", file=sys.stderr)
    raise typer.Exit(1 if counts[None] else 0)


def _print(results: "Results", format: str) -> Counter[str | None]:
    from ..scoring.rows import ROW_FORMATS

    counts: Counter[str | None] = Counter()
    stdout = sys.stdout  # Taken now: a scan on Ray redirects it.
    print(ROW_FORMATS[format].header, end="")
    for path, result in results:
        counts[None if isinstance(result, ImageError) else result.label] += 1
        print(ROW_FORMATS[format].row(path, result), file=stdout, flush=True)
    return counts


def _store(results: "Results", file: "OutputFile") -> Counter[str | None]:
    from tqdm import tqdm

    for path, result in tqdm(results, initial=file.counts.total(), unit=" images", leave=False, disable=None):
        file.add(path, result)
    return file.counts


def _check_report(report: Path) -> None:
    """Now, and not after an hour's scoring. In `--report *.jpg` the first photograph would be overwritten."""
    if report.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--report takes the name of an .html file, not {report}.")
    report.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(report.parent, os.W_OK):
        raise UsageError(f"Cannot write to {report.parent}.")
