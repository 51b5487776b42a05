"""Code without a version is scored anew in each run. This says what becomes of the results of its earlier runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .header import Header
from .image_scores import Result


def without_replaced(results: Sequence[Result]) -> list[Result]:
    """A run's results go together, once a later run of the same code under the same name has every one of its tests."""

    def code(header: Header) -> tuple[str, ...]:
        return header.detector.name, header.detector.weights_sha256, header.data_id

    runs: dict[tuple[str, ...], dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
    for header in (result.header for result in results if result.header.detector.run_started):
        runs[code(header)][header.detector.run_started].add(header.test)

    def is_replaced(header: Header) -> bool:
        started, tests = header.detector.run_started, runs[code(header)]
        return bool(started) and any(other > started and tests[other] >= tests[started] for other in tests)

    return [result for result in results if not is_replaced(result.header)]


def marked(results: Sequence[Result]) -> list[Result]:
    """Results of code without a version are `outdated` if a later run used their name on the same data."""

    def time(header: Header) -> str:
        return header.detector.run_started or header.created

    headers = sorted((result.header for result in results), key=time)
    latest = {(h.detector.name, h.data_id): time(h) for h in headers if h.detector.run_started or h.detector.version}

    def mark(result: Result) -> Result:
        header, detector = result.header, result.header.detector
        unversioned = detector.source in ("function", "detectzoo") and not detector.version
        if unversioned and time(header) < latest.get((detector.name, header.data_id), ""):
            header = header.model_copy(update={"detector": detector.model_copy(update={"outdated": True})})
        return replace(result, header=header)

    return list(map(mark, results))
