"""The control: a detector that sees a file's format and size, and never its pixels."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from itertools import islice

from PIL import Image

from find_hf.data import ImageSet, Row, file_classifier, file_examples, file_features
from find_hf.errors import ImageError
from find_hf.images import encode
from find_hf.labels import GENERATED, REAL
from find_hf.scoring import LazySource, usable_cores

from .header import DetectorInfo, digest
from .runnable import RunnableDetector
from .tracks import MATCHED_CROP, Track

CONTROL = "control: format and size only"
SAMPLE_PER_SUBSET = 100
SAMPLE_OF_A_POOL = 400
_TYPICAL_FILES = {
    (REAL, "JPEG"): [(500, 375), (375, 500), (500, 333), (333, 500), (640, 480), (1200, 900), (200, 150), (500, 500)],
    (GENERATED, "PNG"): [(side, side) for side in (128, 256, 512, 1024)] * 2,
}


def control(training: Mapping[str, ImageSet]) -> RunnableDetector:
    """Subsets that share their real images are sampled together."""
    sharing = [subset for subset in training.values() if subset.shared.any()]
    samples = [subset.sample(SAMPLE_PER_SUBSET) for subset in training.values() if subset not in sharing]
    samples += [ImageSet.join(sharing).sample(SAMPLE_OF_A_POOL)] if sharing else []
    fitted_from = digest([repr(file_classifier()), *(sample.content_id for sample in samples)])
    detector = DetectorInfo(name=CONTROL, kind="control", weights_sha256=fitted_from)
    return RunnableDetector(detector, "none", cache(partial(Control, samples)))


class Control:
    """A few decision trees, fitted on training files that went through the same track.

    Without training files of both classes, it is fitted on blank files with GenImage's formats and sizes.
    """

    def __init__(self, training: list[ImageSet], track: Track) -> None:
        examples: list[tuple[list[float], int]] = []
        for subset in training:
            examples += file_examples(subset, partial(track.apply, crop=track.crop_for(subset)))
        if len({label for _, label in examples}) < 2:
            crop = MATCHED_CROP if track.crops else None
            examples = list(file_examples(_typical_rows(), partial(track.apply, crop=crop)))
        trees = file_classifier().fit(*zip(*examples, strict=True))
        # Rounded, so that "no information" is exactly 0.5 and cannot tip over by a rounding error.
        self._score = lru_cache(4096)(lambda features: round(float(trees.predict_proba([features])[0, GENERATED]), 9))

    def score_many(self, images: Iterable[LazySource]) -> Iterator[float | ImageError]:
        """In threads, since making a track's file of each image is nearly all of the work."""
        sources, cores = iter(images), usable_cores()
        with ThreadPoolExecutor(cores) as pool:
            while part := list(islice(sources, 8 * cores)):
                for found in pool.map(_features, part):
                    yield found if isinstance(found, ImageError) else self._score(found)


def _features(source: LazySource) -> tuple[float, ...] | ImageError:
    try:
        return tuple(file_features(source() if callable(source) else source))
    except ImageError as error:
        return error


def _typical_rows() -> Iterator[Row]:
    for (label, format), sizes in _TYPICAL_FILES.items():
        for size in sizes:
            yield {"image": encode(Image.new("RGB", size), format), "label": label, "id": ""}
