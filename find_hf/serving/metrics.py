"""What the service counts, for Prometheus."""

from collections.abc import Callable, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from ..labels import LABEL_NAMES, UNCERTAIN


class Metrics(CollectorRegistry):
    def __init__(self, files: Callable[[], int], held: Callable[[], int]) -> None:
        super().__init__(auto_describe=True)
        ours: dict[str, Any] = {"namespace": "find_hf", "registry": self}
        tenths, seconds = [tenth / 10 for tenth in range(1, 11)], [0.025 * 2**power for power in range(13)]
        self.model = Info("model", "The model that is served.", **ours)
        self.responses = Counter("responses", "Answers to /detect, by status; 499 is abandoned.", ["status"], **ours)
        self._verdicts = Counter("verdicts", "Files, by their label.", ["label"], **ours)
        self._scores = Histogram("score", "The files' scores.", buckets=tenths, **ours)
        self._seconds = Histogram("request_seconds", "From a request to its verdict.", buckets=seconds, **ours)
        Gauge("files", "Files that wait or are being scored.", **ours).set_function(files)
        Gauge("held_bytes", "The bytes of uploads in memory.", **ours).set_function(held)
        ProcessCollector(registry=self)
        for label in (*LABEL_NAMES, UNCERTAIN):
            self._verdicts.labels(label)

    def count(self, row: Mapping[str, Any], seconds: float) -> None:
        self._verdicts.labels(row["label"]).inc()
        self._scores.observe(row["score"])
        self._seconds.observe(seconds)
