import numpy as np
import pytest
from find_benchmark.analysis.statistics import METRICS, _counts, estimate, replicates
from find_benchmark.metric import DetectionMetric
from find_benchmark.report.figures import fit_mixture
from hypothesis import given, strategies as st
from sklearn import metrics as reference

ROWS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 20).map(lambda n: n / 20)), max_size=60)


def compute(labels, scores):
    return DetectionMetric().compute(predictions=scores, references=labels)


@given(ROWS)
def test_metrics_equal_scikit_learns(rows):
    labels, scores = map(np.array, zip(*rows, (0, 0.5), (1, 0.55), strict=True))
    ours = compute(labels, scores)
    alarms, caught, _ = reference.roc_curve(labels, scores, drop_intermediate=False)
    expected = {
        "accuracy": reference.accuracy_score(labels, scores > 0.5),
        "real_accuracy": reference.recall_score(labels, scores > 0.5, pos_label=0),
        "generated_accuracy": reference.recall_score(labels, scores > 0.5),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, scores > 0.5),
        "average_precision": reference.average_precision_score(labels, scores),
        "auc": reference.roc_auc_score(labels, scores),
        "detection_at_1pct": caught[alarms <= 0.01].max(),
        "detection_at_5pct": caught[alarms <= 0.05].max(),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    assert all(0 <= ours[f"{name}_low"] <= ours[name] <= ours[f"{name}_high"] <= 1 + 1e-9 for name in METRICS)


@given(ROWS)
def test_a_resample_is_the_metric_of_the_images_drawn(rows):
    labels, scores = map(np.array, zip(*rows, *[(0, 0.5), (1, 0.55)] * 8, strict=True))
    keys = np.arange(len(labels)) * 7919
    drawn, counts = replicates(labels, scores, keys), _counts()[keys, 500]
    again = replicates(labels.repeat(counts), scores.repeat(counts))
    for name in ("real_accuracy", "generated_accuracy", "auc", "detection_at_1pct", "detection_at_5pct"):
        assert drawn[name][501] == pytest.approx(again[name][0], abs=1e-6)


def test_calibration_error_by_hand():
    # One bin is off by |0.95 + 0.95 - 1| and the other by 0.2, over three images.
    assert compute([1, 0, 0], [0.95, 0.95, 0.2])["calibration_error"] == pytest.approx(1.1 / 3)


def test_the_threshold_is_never_fitted():
    """Pitfall: perfect ranking below 0.5 passes for accuracy."""
    labels, scores = [0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4]
    result = compute(labels, scores)
    assert (result["accuracy"], result["average_precision"], result["auc"]) == (0.5, 1, 1)
    assert result == compute(labels, scores)
    assert result["auc_low"] < 0.5  # Four images prove little.


def test_a_one_class_set():
    """Pitfall: it crashes, or hides which class failed."""
    result = compute([0] * 10, [0.1] * 7 + [0.9] * 3)
    assert (result["accuracy"], result["real_accuracy"]) == (0.7, 0.7)
    assert (result["accuracy_low"], result["accuracy_high"]) == pytest.approx((0.3968, 0.8922), abs=1e-4)
    assert [result[name] for name in ("generated_accuracy", "average_precision", "auc", "detection_at_1pct")] == [
        None
    ] * 4


def test_unscored_images_are_counted():
    result = compute([0, 1, 1], [0.1, np.nan, 0.9])
    assert (result["unscored"], result["generated"], result["accuracy"]) == (1, 1, 1)
    assert compute([0], [np.nan])["accuracy"] is None


def test_intervals_cover_the_truth():
    rng, labels, covered = np.random.default_rng(0), np.arange(80) % 2, 0
    for _ in range(60):
        scores = 1 / (1 + np.exp(-rng.normal(labels - 0.5)))
        auc = estimate("auc", replicates(labels, scores)["auc"], 40, 40)
        covered += auc.low <= 0.7602 <= auc.high
        assert auc.high - auc.low < 0.3
    assert covered >= 52


def test_a_noisier_mixture_is_easier_to_fit():
    errors = [fit_mixture(noise)[2] for noise in (0, 0.5, 1)]
    assert errors[0] > 2 * errors[1] > 4 * errors[2] > 0
