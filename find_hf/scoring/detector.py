"""The detector: from an image, in any form, to its score and its verdict."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ..errors import ImageError, ScoringError, UsageError
from ..images import ImageSource, stored_source
from ..images.provenance import ProvenanceReader
from ..storage.locating import DEFAULT, ModelName, StoredModel, resolve_model
from .assessment import Assessment, from_pixels, with_framing, with_provenance
from .classes import generated_classes, margin_of
from .preparing import Prepared, Sketcher, prepare
from .processes import Processes
from .runtimes import open_runtime
from .runtimes.base import Output, Runtime
from .streaming import stream

# A function in place of an image is called in a decoding thread.
LazySource = ImageSource | Callable[[], ImageSource]
Source = TypeVar("Source", bound=LazySource)


class Examined(NamedTuple):
    """`part_sketches` has the sketch function's value for each of the assessment's parts, if there is a function."""

    assessment: Assessment
    prepared: Prepared
    part_sketches: tuple[Any, ...] = ()
    stopped_early: bool = False


def assessment_of(result: Examined | ImageError) -> Assessment | ImageError:
    return result if isinstance(result, ImageError) else result.assessment


class Detector:
    """Scores images with FIND or any other image classifier whose labels say real and generated.

    Args:
        generated_label: The labels that mean generated, with commas between, where their names do not say.
        pixels_only: Do not read what files declare about their origin. `score` and `score_many` never do.
        trust_list: A PEM file with the certificates of the authorities whose Content Credentials are trusted.
    """

    def __init__(
        self,
        runtime: Runtime,
        generated_label: str | None = None,
        pixels_only: bool = False,
        trust_list: str | os.PathLike[str] | None = None,
    ) -> None:
        self.runtime = runtime
        id2label = {int(index): name for index, name in runtime.config["id2label"].items()}
        self.generated = generated_classes([id2label[index] for index in sorted(id2label)], generated_label)
        self.provenance_reader = None if pixels_only else ProvenanceReader(trust_list)
        self.stored: StoredModel | None = None
        self._load_again: Callable[[], Detector] | None = None

    @classmethod
    def load(
        cls,
        model: ModelName = DEFAULT,
        *,
        generated_label: str | None = None,
        pixels_only: bool = False,
        trust_list: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> "Detector":
        """`model` is a folder, a Hub id or `default`. The further options are those of `find-hf detect`:

        `device`, `precision`, `runtime`, `batch_size` and `compile`.
        """
        stored = resolve_model(model)
        own: dict[str, Any] = {"generated_label": generated_label, "pixels_only": pixels_only, "trust_list": trust_list}
        detector = cls(open_runtime(stored, **options), **own)
        detector.stored, detector._load_again = stored, partial(cls.load, stored, **own, **options)
        return detector

    @classmethod
    def of(
        cls,
        model: Any,
        processor: Any,
        *,
        generated_label: str | None = None,
        pixels_only: bool = False,
        trust_list: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> "Detector":
        """A model in memory, which runs in PyTorch and can no longer be trained or saved."""
        from .runtimes.pytorch import TorchRuntime

        return cls(TorchRuntime(model, processor, **options), generated_label, pixels_only, trust_list)

    @property
    def fingerprint(self) -> str:
        """Of a loaded detector, a hash of the model's files, its labels' meaning and the way it reads metadata."""
        assert self.stored is not None
        reading = self.provenance_reader and self.provenance_reader.trust_anchors
        return hashlib.sha256(repr((self.stored.sha256, self.generated.tolist(), reading)).encode()).hexdigest()

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A loaded detector travels as the way to load it, and as a hash by which `datasets` keys its cache."""
        return (
            (_unpickle, (self._load_again, self.fingerprint)) if self._load_again else super().__reduce_ex__(protocol)
        )

    def score(self, image: ImageSource) -> float:
        """The softmax of `generated` for one image. Raises `ImageError` if it cannot be read."""
        return self._assess(self.prepare(image)).score

    def score_many(self, images: Iterable[LazySource]) -> Iterator[float | ImageError]:
        """A score or an error for each image, in order, as they become ready."""
        results = stream(self.runtime, images, self.prepare, self._submit)
        return (result if isinstance(result, ImageError) else result.assessment.score for _, result in results)

    def assess(self, image: ImageSource) -> Assessment:
        """As `score`, with the label, the calibrated probability and what the file declares."""
        return self._assess(self.prepare(image, reader=self.provenance_reader))

    def assess_many(self, images: Iterable[LazySource]) -> Iterator[Assessment | ImageError]:
        return (assessment_of(result) for _, result in self.examine(images))

    def examine(
        self, images: Iterable[Source], sketch: Sketcher | None = None, processes: Processes | None = None
    ) -> Iterator[tuple[Source, Examined | ImageError]]:
        """Each image with its result. With `sketch`, that also has the function's value."""
        prepare = partial(self.prepare, sketch=sketch, reader=self.provenance_reader, processes=processes)
        return stream(self.runtime, images, prepare, self._submit)

    def prepare(
        self,
        source: LazySource,
        sketch: Sketcher | None = None,
        reader: ProvenanceReader | None = None,
        processes: Processes | None = None,
    ) -> Prepared:
        """A processor that is not FIND's own stays in this process, since each worker would need PyTorch for it."""
        work = partial(prepare, self.runtime.views, self.runtime.to_inputs, sketch, reader)
        stored = stored_source(source() if callable(source) else source)
        if processes and (self.runtime.views or processes.takes_any_processor):
            return processes.call(work, stored)
        return work(stored)

    def margin(self, output: Output) -> float:
        return margin_of(output.logits, self.generated)

    def _assess(self, prepared: Prepared) -> Assessment:
        return self._examined(prepared, *self.runtime.submit([prepared.inputs])()).assessment

    def _submit(self, batch: list[Prepared | ImageError]) -> Callable[[], list[Examined | ImageError]]:
        good = [item.inputs for item in batch if not isinstance(item, ImageError)]
        wait = self.runtime.submit(good) if good else list[Output]

        def collect() -> list[Examined | ImageError]:
            outputs = iter(wait())
            return [item if isinstance(item, ImageError) else self._examined(item, next(outputs)) for item in batch]

        return collect

    def _examined(self, prepared: Prepared, output: Output) -> Examined:
        margin = self.margin(output)
        if not math.isfinite(margin):
            cause = "Its weights may be damaged." if self.runtime.precision == "fp32" else "Try --precision fp32."
            raise ScoringError(f"The model gave no finite score for an image that was read well. {cause}")
        curve = (self.runtime.config.get("calibration") or {}).get("probability")
        assessment = with_framing(from_pixels(margin, curve, prepared.reason), prepared.framing)
        assessment = with_provenance(assessment, prepared.provenance)
        return Examined(assessment, prepared, stopped_early=output.stopped_early)


def _unpickle(load: Callable[[], Detector], fingerprint: str) -> Detector:
    detector = load()
    if detector.fingerprint != fingerprint:
        raise UsageError("The model's files or the trust list have changed since this detector was loaded.")
    return detector
