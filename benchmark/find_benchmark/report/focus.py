"""The metric and tracks that a board's tables show, as chosen by the user or else by the board."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from ..analysis.boards import Board, real_only
from ..analysis.statistics import LOWER_IS_BETTER, UNKNOWN
from ..run.tracks import DEFAULT_TRACKS

MAIN_TRACKS = (*DEFAULT_TRACKS, "resaved", "distorted")


@dataclass(frozen=True)
class Focus:
    board: Board
    metric: str | None = None
    track: str | None = None

    @property
    def tracks(self) -> list[str]:
        """Those that stand side by side. The first one decides the ranking."""
        if self.track:
            return [self.track]
        return [track for track in self.board.tracks if track in MAIN_TRACKS] or self.board.tracks[:1]

    @property
    def accuracy(self) -> str:
        """A few generated images against a large shared pool would make plain accuracy that of the pool."""
        return "balanced_accuracy" if self.board.pooled else "accuracy"

    @cached_property
    def ranked_by(self) -> str:
        """Accuracy on GenImage, as its papers have it. Elsewhere AUC, which does not depend on a threshold."""
        if self.metric:
            return self.metric
        if real_only(self.tracks[0]):
            return "flagged"
        both_classes = any(len(set(cell.images.labels.tolist())) == 2 for cell in self.board.measurements[0].cells)
        return "auc" if both_classes and not self.board.official else "accuracy"

    @cached_property
    def titles(self) -> list[str]:
        """The detectors from the best down, then those without a figure, and the control."""

        def place(title: str) -> tuple[bool, float]:
            measurement = self.board.measurement(title, self.tracks[0])
            figure = measurement.figure(self.ranked_by, self.board.pooled) if measurement else UNKNOWN
            loss = figure.value if self.ranked_by in LOWER_IS_BETTER else -figure.value
            return any(s.is_control for s in self.board.measurements if s.title == title), loss if figure.known else 2

        return sorted(self.board.titles, key=place)

    @property
    def subsets(self) -> list[str]:
        return sorted(self.board.test_subsets) if self.board.pooled else self.board.test_subsets

    @cached_property
    def kinds(self) -> dict[str, int]:
        """The number of real pictures of each kind, where the data says."""
        kinds = self.board.measurements[0].by_model[0].kinds
        return dict(sorted(Counter(kinds[kinds != ""].tolist()).items()))

    def metrics(self, *usual: str) -> list[str]:
        return [self.metric] if self.metric else list(dict.fromkeys(usual))

    @property
    def averaging(self) -> str:
        if len(self.board.tests) == 1:
            return f"on {self.board.test_subsets[0]}"
        return "over all images together" if self.board.pooled else "as the mean over the subsets"
