"""The paper's Table 3 and Figure 5, as variants of one recipe."""

from collections.abc import Sequence
from dataclasses import replace

from ..run.variants import Variant
from .boards import Board
from .measurements import Measurement
from .published import PUBLISHED
from .statistics import Estimate


def noise_kind_variants(base: Variant) -> list[Variant]:
    """Table 3's six combinations."""
    return [replace(base, overrides={**base.overrides, "noise.kinds": row["kinds"]}) for row in PUBLISHED["table3"]]


def epsilon_variants(base: Variant, epsilons: Sequence[float]) -> list[Variant]:
    """At ε = 0 there are no copies, since a copy without noise would only contradict its source's label."""
    changes: list[dict[str, object]] = [
        {"noise.epsilon": epsilon} if epsilon else {"noise.kinds": []} for epsilon in epsilons
    ]
    return [replace(base, overrides={**base.overrides, **change}) for change in changes]


def accuracy_by_epsilon(board: Board) -> dict[str, dict[float, Estimate]]:
    measurements = [m for m in board.measurements if m.detector.kind == "method"]
    return {
        track: {_epsilon(m): m.figure("accuracy") for m in measurements if m.track == track} for track in board.tracks
    }


def _epsilon(measurement: Measurement) -> float:
    noise = (measurement.detector.training_record or {})["recipe"]["noise"]
    return float(noise["epsilon"]) if noise["kinds"] else 0.0
