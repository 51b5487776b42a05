"""What a run needs of any detector."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from find_hf.errors import ImageError
from find_hf.scoring import LazySource

from .header import DetectorInfo
from .tracks import Track


class Scorer(Protocol):
    def score_many(self, images: Iterable[LazySource]) -> Iterator[float | ImageError]: ...


@dataclass(frozen=True)
class RunnableDetector:
    """A detector and the way to load it, which is taken only if an image is left to score.

    `given` holds scores that were made elsewhere, by the image's id and hash.
    """

    info: DetectorInfo
    precision: str
    load: Callable[[Track], Scorer]
    given: Mapping[tuple[str, str], float] = field(default_factory=dict)
