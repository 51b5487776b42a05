"""What a run is to measure, and the trainings and tests that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from find_hf.data import Catalog, ImageSet
from find_hf.errors import UsageError

from .detectors import DetectorOptions
from .header import POOLED
from .testsets import TestSet, balanced_part, choose_tests
from .tracks import DEFAULT_TRACKS, TRACKS, Track, get_tracks
from .variants import Training, Variant


@dataclass(frozen=True)
class Plan:
    """With no `train_on` or `test_on`, every subset that has the split is used. `pooled` trains on them together."""

    data: Catalog
    variants: Sequence[Variant] = ()
    detectors: Sequence[DetectorOptions] = ()
    train_on: Sequence[str] = ()
    pooled: bool = False
    test_on: Sequence[str] = ()
    tracks: Sequence[Track] = field(default_factory=lambda: get_tracks(DEFAULT_TRACKS))
    train_track: Track = TRACKS["raw"]
    seeds: Sequence[int] = (0,)
    max_samples: int | None = None
    max_test_samples: int | None = None
    test_part: int | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.max_test_samples and self.test_part:
            raise UsageError("Give --max-test-samples or --test-part, not both.")

    @cached_property
    def test_subsets(self) -> dict[str, ImageSet]:
        """The images that each subset is tested on."""
        if not self.data.chosen("test", self.test_on):
            raise UsageError(f"{self.data.name} has no val or test split.")
        names = () if self.test_part else self.test_on
        if self.dry_run:  # Looking for copies would fetch images.
            subsets = {
                name: own.sample(self.max_test_samples) for name, own in self.data.subsets("test", names).items()
            }
        else:
            subsets = self.data.tests(names, self.max_test_samples, list(self.known_training.values()))
        subsets = balanced_part(subsets, self.test_part) if self.test_part else subsets
        return {name: subsets[name] for name in self.data.chosen("test", self.test_on)}

    @cached_property
    def tests(self) -> list[list[TestSet]]:
        return choose_tests(self.data, self.test_subsets, self.tracks, self.max_test_samples, self.test_part)

    @cached_property
    def training_subsets(self) -> dict[str, ImageSet]:
        """Those that the methods train on."""
        if not self.variants:
            return {}
        subsets = self._apart_from_tests(self.train_on)
        if not subsets or len(subsets) < len(set(self.train_on)):
            raise UsageError(
                f"{self.data.name} has no train split apart from its test images. Use train/ and val/ folders."
            )
        return subsets

    @cached_property
    def known_training(self) -> dict[str, ImageSet]:
        """All of local data's, so that every run on it sees the same. A Hub data set's is opened only to train."""
        return self.training_subsets if self.data.remote else self._apart_from_tests(())

    @property
    def trainings(self) -> list[Training]:
        names = list(self.training_subsets)
        choices = {name: [name] for name in names}
        if self.pooled:
            choices = {"+".join(names) if self.train_on else POOLED: names}
        return [
            Training(variant, subset, generators, self.train_track, seed, self.max_samples)
            for seed in dict.fromkeys(self.seeds)
            for variant in self.variants
            for subset, generators in choices.items()
        ]

    def _apart_from_tests(self, names: Sequence[str]) -> dict[str, ImageSet]:
        """Images in no split serve any role, and may be trained on only where others are tested."""
        tested = [own for own, *_ in self.data.chosen("test").values()] if self.data.unsplit(names) else []
        apart = [name for name, (own, *_) in self.data.chosen("train", names).items() if own not in tested]
        return {name: images for name, images in self.data.subsets("train", names).items() if name in apart}
