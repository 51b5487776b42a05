"""`detect --report`: one self-contained page with a card for each image."""

import bisect
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from ...disk.atomic import replacing
from ...errors import ImageError, UsageError
from ...labels import GENERATED, LABEL_NAMES, REAL, UNCERTAIN
from ...scoring.assessment import Assessment
from ...scoring.detector import Detector, Examined, assessment_of
from ...scoring.processes import Processes
from ...scoring.rows import escaped, fields
from ...serving.page.pictures import LARGE, MEDIUM, SMALL, card_fields, draw, is_unjudgeable, sketch, strongest_part
from ...serving.page.template import render
from ...sources.items import Item
from ...sources.scan import Scan
from ...sources.streams import read_range

# A browser must hold the whole page: the first cards get large pictures, and past this size the rest get small ones.
LARGE_CARDS, PAGE_BYTES = 200, 200 * 2**20
# What every report of ours has near its start.
_MARKS = (b"default-src 'none'; img-src data:;", b"<h1>Generated or real?</h1>")
_ORDER = (LABEL_NAMES[GENERATED], UNCERTAIN, LABEL_NAMES[REAL], "unjudgeable", "error")


def check_report(output: Path) -> None:
    """Now, and not after an hour's scoring. In `--report *.jpg` the first photograph would be overwritten."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--report takes the name of an .html file, not {output}.")
    if os.path.lexists(output):
        start = read_range(output, 0, 2**16) if output.is_file() else b"?"
        if start and not all(mark in start for mark in _MARKS):
            raise UsageError(f"{output} exists, and is not a report of find-hf. Choose another --report, or delete it.")
    output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(output.parent, os.W_OK):
        raise UsageError(f"Cannot write to {output.parent}.")


def reporting(
    detector: Detector,
    items: Iterable[Item],
    output: Path,
    model: str,
    processes: Processes | None = None,
    scan: Scan | None = None,
) -> Iterator[tuple[Item, Assessment | ImageError]]:
    """Each item with its result; the page is written at the end. Pictures wait on disk, not in memory."""
    places: list[tuple[int, float, int]] = []
    with tempfile.TemporaryFile(dir=output.parent) as spool:
        for item, result in detector.examine(items, partial(sketch, views=detector.runtime.views), processes):
            row = assessment_of(result)
            place = (_ORDER.index(_group(result)), -_deciding_margin(row), spool.tell())
            places.insert(rank := bisect.bisect(places, place), place)
            shown = card_fields(result) if isinstance(result, Examined) else fields(result)
            card = {"path": escaped(item.address), **shown}
            # Four lines for each card: its row, and its large, medium and small pictures.
            spool.writelines(map(_line, [card, *_pictures(result, may_be_large=rank < LARGE_CARDS)]))
            yield item, row
        check_report(output)
        template = render(Path(__file__).with_name("page.html"), detector, model, scan=scan)
        with replacing(output) as unfinished, unfinished.open("wb") as page:
            _write(page, template, spool, [offset for *_, offset in places])


def _group(result: Examined | ImageError) -> str:
    if isinstance(result, ImageError):
        return "error"
    found = result.assessment
    return "unjudgeable" if is_unjudgeable(result) and found.basis == "pixels" else found.label


def _deciding_margin(row: Assessment | ImageError) -> float:
    if isinstance(row, ImageError):
        return 0
    return ((row.basis == "part" and strongest_part(row)) or row).margin


def _pictures(result: Examined | ImageError, may_be_large: bool) -> list[dict[str, Any] | None]:
    if isinstance(result, ImageError):
        return [None] * 3
    draw_at = partial(draw, result)
    return [draw_at(LARGE) if may_be_large else None, draw_at(MEDIUM), draw_at(SMALL)]


def _write(page: IO[bytes], template: str, spool: IO[bytes], offsets: list[int]) -> None:
    """The pictures come last, each card's in an element of its own, so the page works while they are still loading."""
    before, after = template.encode().split(b"<!-- rows -->")
    page.write(before + b'<script type="application/x-ndjson" id="cards">')
    for offset in offsets:
        spool.seek(offset)
        page.write(spool.readline())
    page.write(b"</script>" + after)
    for rank, offset in enumerate(offsets):
        spool.seek(offset)
        _, large, medium, small = (spool.readline() for _ in range(4))
        chosen = large if rank < LARGE_CARDS else medium if page.tell() < PAGE_BYTES else small
        page.write(b'<script type="application/json" id="pictures-%d">%b</script>\n' % (rank, chosen))


def _line(value: object) -> bytes:
    """JSON with no `<` in it, so that no file name can end the element."""
    return json.dumps(value).replace("<", "\\u003c").encode() + b"\n"
