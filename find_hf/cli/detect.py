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
    from ..scoring.output import OutputFile
    from ..scoring.worker import Result

_PATHS = "Images, videos, folders, zip, tar, Parquet or Arrow files, hf://datasets/OWNER/NAME, or - for standard input."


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
    first_only: common.FirstOnly = False,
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
    """Score images and videos. Above 0.5 means generated. Exits with 1 if some image has no score."""
    on_ray = engine == "ray"
    if on_ray and report:
        raise UsageError("--report needs --engine local.")
    if workers and not on_ray:
        raise UsageError("--workers needs --engine ray.")

    from ..scoring.cluster import check_for_ray, scan_on_ray
    from ..scoring.detector import Detector, assessment_of
    from ..scoring.output import OutputFile
    from ..scoring.output.ledger import Ledger
    from ..scoring.output.record import Record
    from ..scoring.processes import Processes
    from ..sources.scan import Scan
    from .report import check_report, reporting

    if report:
        check_report(report)
    file = OutputFile(output) if output else None
    scan = Scan(paths, [*(file.own_files if file else []), *filter(None, [report])], videos=not first_only)
    if on_ray:
        check_for_ray(scan)
    # A report shows every image, so with one, those that have a row are scored again.
    done = file.rows if file and not report else Ledger()
    items = scan.items(done.is_done)
    first = next(items)

    options: dict[str, Any] = {"pixels_only": pixels_only, "trust_list": trust_list, "generated_label": generated_label}
    load = partial(Detector.load, model, **options, precision=precision, runtime=runtime, batch_size=batch_size)
    load = partial(load, device=device, compile=compile, first_only=first_only)
    with ExitStack() as stack:
        processes = None if on_ray else stack.enter_context(Processes())
        # On Ray this one scores nothing: it fails early, and says which model the workers must have.
        detector = load(device="cpu", compile=False) if on_ray else load()
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"PIL\.")  # They are about damaged metadata, and name no file.
        if file:
            stack.enter_context(file.writing(Record.of(scan, first, detector, file.path), scan.visited))
            if count := file.rows.counts().total():
                print(f"Continuing {file.path}, which has {count} rows.", file=sys.stderr)
        items = chain([] if done.is_done(first.address, first.state) else [first], items)
        results: Any
        if on_ray:
            scan.passed_over.clear()
            results = scan_on_ray(scan, done, load, detector.fingerprint, device, workers)
        elif report:
            assert detector.stored
            results = reporting(detector, items, report, detector.stored.name, processes, scan)
        else:
            results = ((item, assessment_of(found)) for item, found in detector.examine(items, processes=processes))
        stack.enter_context(closing(results))
        if file:
            _store(results, file)
        else:
            counts = _print(results, format)
    counts = file.rows.counts() if file else counts

    summary = sorted((label or "without a score", count) for label, count in counts.items())
    parts = [f"{count} {kind}" for kind, count in summary] + [scan.describe_passed_over()] * bool(scan.passed_over)
    ran_on = "ray" if on_ray else f"{detector.runtime.name}, {detector.runtime.device}, {detector.runtime.precision}"
    print(f"{', '.join(parts)} ({ran_on})", file=sys.stderr)
    raise typer.Exit(1 if counts[None] else 0)


def _print(results: Iterable["Result"], format: str) -> Counter[str | None]:
    from ..scoring.rows import ROW_FORMATS

    counts: Counter[str | None] = Counter()
    stdout = sys.stdout  # Taken now: a scan on Ray redirects it.
    print(ROW_FORMATS[format].header, end="")
    for item, result in results:
        counts[None if isinstance(result, ImageError) else result.label] += 1
        print(ROW_FORMATS[format].row(item.address, result), file=stdout, flush=True)
    return counts


def _store(results: Iterable["Result"], file: "OutputFile") -> None:
    from tqdm import tqdm

    for item, result in tqdm(results, unit=" images", leave=False, disable=None):
        file.add(item, result)
