"""How far a narrower precision changes a model's answers."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from sklearn.metrics import roc_auc_score

from find_hf.errors import UsageError
from find_hf.labels import THRESHOLD

from ..run.results import Result
from .document import MISSING, Table, Value, number


def agreement_table(results: Iterable[Result]) -> Table:
    """Each precision against fp32 with the same weights, over all the subsets and tracks that both have."""
    cells: dict[tuple[str, str, str], dict[tuple[str, ...], Result]] = defaultdict(dict)
    for result in results:
        header = result.header
        who = header.detector.title, header.detector.weights_sha256, header.precision
        cells[who][header.test_subset, header.data_revision, header.track] = result
    rows = []
    for (title, weights, precision), own in sorted(cells.items()):
        exact = cells.get((title, weights, "fp32"), {})
        if precision != "fp32" and (shared := sorted(own.keys() & exact.keys())):
            table = _score_pairs([(exact[key], own[key]) for key in shared])
            labels, before, after = table[:, ~np.isnan(table).any(0)]
            changed = (before > THRESHOLD) != (after > THRESHOLD)
            aucs = [roc_auc_score(labels, scores) for scores in (before, after) if len(set(labels)) == 2]
            rows.append(
                [
                    *(Value(title), Value(precision), number(len(labels), ",d")),
                    *([number(aucs[0], ".4f"), number(aucs[1] - aucs[0], "+.4f")] if aucs else [MISSING] * 2),
                    number(changed.mean(), ".1%") if len(labels) else MISSING,
                    number(np.abs(after - before).max(), ".3f") if len(labels) else MISSING,
                    number(table.shape[1] - len(labels), ",d"),
                ]
            )
    if not rows:
        raise UsageError("No model here has scores in fp32 and in another precision. Repeat a run with --precision.")
    columns = ["Detector", "Precision", "Scores", "AUC in fp32", "Change in AUC", "Verdicts changed"]
    return Table("Against fp32", [*columns, "Largest change of a score", "Unscored"], rows)


def _score_pairs(results: Iterable[tuple[Result, Result]]) -> np.ndarray:
    """Rows of labels and of both scores. A real image that subsets share counts once on each track."""
    blocks = []
    seen: dict[str, list[str]] = defaultdict(list)
    for exact, other in results:
        columns, known = exact.columns(), seen[exact.header.track]
        repeated = np.isin(columns.ids.astype(str), known) & columns.shared
        known.extend(columns.ids[columns.shared & ~repeated])
        blocks.append(np.array([columns.labels, columns.scores, other.columns().scores])[:, ~repeated])
    return np.hstack(blocks)
