"""Figures for other programs, as CSV or JSON: a record for each cell, or for each mean. Metrics are in percent."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from find_hf.scoring import FORMULA_START, csv_line

from ..analysis.boards import Board
from ..analysis.cells import Cell, average
from ..analysis.measurements import Measurement
from ..analysis.published import PUBLISHED
from ..analysis.statistics import METRICS, UNKNOWN, Estimate
from ..run.header import OUTDATED
from ..run.tracks import TRACKS
from .focus import Focus
from .ranking import ranks_of
from .wording import trained_on


def cell_record(cell: Cell) -> dict[str, Any]:
    header, detector = cell.header, cell.header.detector
    figures = {name + end: cell.metrics[name + end] for name in METRICS for end in ("", "_low", "_high")}
    return {
        "detector": f"{detector.name} ({OUTDATED})" if detector.outdated else detector.name,
        **detector.model_dump(include={"kind", "recipe", "train_subset", "train_track", "seed"}),
        **header.model_dump(include={"test_subset", "track"}),
        "leaky": header.track in TRACKS and TRACKS[header.track].leaky,
        **_in_percent(figures),
        **{name: cell.metrics[name] for name in ("real", "generated", "unscored")},
        **header.model_dump(include={"data", "data_revision", "official", "max_test_samples", "precision", "hardware"}),
        "reconstruction_model": detector.reconstruction_model,
        "weights_sha256": detector.weights_sha256,
        "test_part": header.test_part,
        **_shares(average([cell.images], "generated_accuracy"), average([cell.images], "real_accuracy")),
    }


def mean_records(focuses: Sequence[Focus]) -> Iterator[dict[str, Any]]:
    """For each measurement: the mean over the subsets, and where they apply, all images together and each kind."""
    for focus in focuses:
        board = focus.board
        ranks = {track: ranks_of(replace(focus, track=track)) for track in board.tracks}
        for measurement in (m for m in board.measurements if focus.track in (None, m.track)):
            for over, pooled in [("subsets", False), *[("images", True)] * board.pooled]:
                figures = {name: measurement.figure(name, pooled) for name in METRICS}
                rank = ranks[measurement.track].get(measurement) if pooled == board.pooled else None
                yield _mean_record(board, measurement, over, figures, len(measurement.unscored)) | {"rank": rank}
            for kind in focus.kinds:
                passed, unscored = _complement(measurement.flagged(kind)), measurement.unscored_of_kind(kind)
                yield _mean_record(board, measurement, f"kind {kind}", {"real_accuracy": passed}, len(unscored))


def _mean_record(
    board: Board, measurement: Measurement, over: str, figures: dict[str, Estimate], unscored: int
) -> dict[str, Any]:
    ends = {key: value for name in METRICS for key, value in figures.get(name, UNKNOWN).fields(name).items()}
    return {
        "detector": measurement.title,
        "kind": measurement.detector.kind,
        "track": measurement.track,
        "over": over,
        **_in_percent(ends),
        "unscored": unscored,
        "seeds": len(measurement.seeds),
        "trained_on": trained_on(measurement),
        "data": board.name,
        "train_subsets": "+".join(board.train_subsets),
        "test_subsets": "+".join(board.test_subsets),
        "complete": board.complete,
        "official": board.official,
        **board.header.model_dump(include={"max_test_samples", "test_part"}),
        **_shares(figures.get("generated_accuracy", UNKNOWN), figures["real_accuracy"]),
        "rank": None,
    }


def _shares(caught: Estimate, passed: Estimate) -> dict[str, float | None]:
    return _in_percent(caught.fields("caught") | _complement(passed).fields("flagged"))


def _complement(share: Estimate) -> Estimate:
    return Estimate(1 - share.value, 1 - share.high, 1 - share.low)


def _in_percent(figures: dict[str, float | None]) -> dict[str, float | None]:
    return {name: None if value is None else round(100 * value, 4) for name, value in figures.items()}


def to_csv(records: Sequence[dict[str, Any]]) -> str:
    rows = (csv_line(_as_text(value) for value in fields.values()) for fields in records)
    return "\n".join([",".join(records[0]), *rows]) + "\n" if records else ""


def to_json(cells: Sequence[Cell], focuses: Sequence[Focus]) -> str:
    document = {"measured": [*map(cell_record, cells)], "means": [*mean_records(focuses)], "published": PUBLISHED}
    return json.dumps(document, indent=1) + "\n"


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA_START.match(value) else value
