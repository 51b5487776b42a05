"""The detector: from an image, in any form, to its score and its verdict."""

import hashlib
import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, TypeVar

from PIL import Image

from ..errors import ImageError, ScoringError, UsageError
from ..images import ImageSource, stored_source
from ..images.provenance import ProvenanceReader
from ..storage.locating import DEFAULT, ModelName, StoredModel, resolve_model
from .assessment import Assessment, with_provenance
from .classes import generated_classes, margin_of
from .parts import first_wanted, judge, still_wanted
from .preparing import Prepared, Preparer, Sketcher
from .processes import Processes
from .runtimes import open_runtime
from .runtimes.base import Output, Runtime
from .streaming import decoders_for, stream

# A function in place of an image is called in a decoding thread.
LazySource = ImageSource | Callable[[], ImageSource]
Source = TypeVar("Source", bound=LazySource)
_IMAGES_BEFORE_PROCESSES = 64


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
        first_only: Judge an image by the largest picture in its first frame alone, and refuse videos.
    """

    def __init__(
        self,
        runtime: Runtime,
        generated_label: str | None = None,
        pixels_only: bool = False,
        trust_list: str | os.PathLike[str] | None = None,
        first_only: bool = False,
    ) -> None:
        self.runtime, self.first_only, self.decoders = runtime, first_only, decoders_for(runtime)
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
        first_only: bool = False,
        **options: Any,
    ) -> "Detector":
        """`model` is a folder, a Hub id, or a shipped detector. The further options are those of `find-hf detect`:

        `device`, `precision`, `runtime`, `batch_size` and `compile`.
        """
        stored = resolve_model(model)
        own: dict[str, Any] = {"generated_label": generated_label, "pixels_only": pixels_only, "trust_list": trust_list}
        own["first_only"] = first_only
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
        first_only: bool = False,
        **options: Any,
    ) -> "Detector":
        """A model in memory, which runs in PyTorch and can no longer be trained or saved."""
        from .runtimes.pytorch import TorchRuntime

        return cls(TorchRuntime(model, processor, **options), generated_label, pixels_only, trust_list, first_only)

    @property
    def fingerprint(self) -> str:
        """Of a loaded detector, a hash of the model's files, its labels' meaning and the way it reads files."""
        assert self.stored is not None
        reading = self.provenance_reader and self.provenance_reader.trust_anchors
        facts = (self.stored.sha256, self.generated.tolist(), reading, *["first only"] * self.first_only)
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A loaded detector travels as the way to load it, and as a hash by which `datasets` keys its cache."""
        return (
            (_unpickle, (self._load_again, self.fingerprint)) if self._load_again else super().__reduce_ex__(protocol)
        )

    def score(self, image: ImageSource) -> float:
        """The softmax of `generated` for an image's main picture, or a video's frames. May raise `ImageError`."""
        return self._assess(self.prepare(image, parts=False)).score

    def score_many(self, images: Iterable[LazySource]) -> Iterator[float | ImageError]:
        """A score or an error for each image, in order, as they become ready."""
        results = self._stream(images, parts=False)
        return (result if isinstance(result, ImageError) else result.assessment.score for _, result in results)

    def assess(self, image: ImageSource) -> Assessment:
        """As `score`, with the label, the calibrated probability, the parts and what the file declares."""
        return self._assess(self.prepare(image, reader=self.provenance_reader))

    def assess_many(self, images: Iterable[LazySource]) -> Iterator[Assessment | ImageError]:
        return (assessment_of(result) for _, result in self.examine(images))

    def examine(
        self, images: Iterable[Source], sketch: Sketcher | None = None, processes: Processes | None = None
    ) -> Iterator[tuple[Source, Examined | ImageError]]:
        """Each image with its result. With `sketch`, that also has the function's value."""
        return self._stream(images, sketch, processes, reader=self.provenance_reader)

    def prepare(
        self,
        source: LazySource,
        sketch: Sketcher | None = None,
        reader: ProvenanceReader | None = None,
        processes: Processes | None = None,
        parts: bool = True,
    ) -> Prepared:
        """A processor that is not FIND's own stays in this process, since each worker would need PyTorch for it."""
        views, whole = self.runtime.views, not self.first_only
        work = Preparer(views, self.runtime.to_inputs, sketch, reader, parts=parts and whole, videos=whole)
        stored = stored_source(source() if callable(source) else source)
        if processes and (views or processes.takes_any_processor) and not isinstance(stored, Image.Image):
            return processes.call(work, stored)
        return work(stored)

    def margin(self, output: Output) -> float:
        return margin_of(output.logits, self.generated)

    def _stream(
        self, images: Iterable[Source], sketch: Sketcher | None = None, processes: Processes | None = None, **more: Any
    ) -> Iterator[tuple[Source, Examined | ImageError]]:
        """Threads share Python's lock, so processes take over where there are many, or where a GPU waits for them."""
        with ExitStack() as stack:
            if not (processes or sketch) and self.decoders > (4 if self.runtime.device == "cpu" else 1):
                processes = stack.enter_context(Processes(after=_IMAGES_BEFORE_PROCESSES))
            prepare = partial(self.prepare, sketch=sketch, processes=processes, **more)
            yield from stream(self.runtime, self.decoders, images, prepare, self._submit)

    def _assess(self, prepared: Prepared) -> Assessment:
        (result,) = self._submit([prepared])()
        assert isinstance(result, Examined)
        return result.assessment

    def _submit(self, batch: list[Prepared | ImageError]) -> Callable[[], list[Examined | ImageError]]:
        """Some of a clip's frames are scored only if the first few leave it open."""
        files = [item for item in batch if not isinstance(item, ImageError)]
        wait = self._start(files, list(map(first_wanted, files)))

        def collect() -> list[Examined | ImageError]:
            first = wait()
            later = self._start(files, list(map(still_wanted, files, map(self._margins, first))))()
            found = map(self._examined, files, map(operator.or_, first, later))
            return [item if isinstance(item, ImageError) else next(found) for item in batch]

        return collect

    def _start(self, files: list[Prepared], wanted: list[list[int]]) -> Callable[[], list[dict[int, Output]]]:
        rows = [file.pictures[number].inputs for file, own in zip(files, wanted, strict=True) for number in own]
        size = max(self.runtime.batch_size, len(files))
        waits = [self.runtime.submit(rows[start : start + size]) for start in range(0, len(rows), size)]

        def collect() -> list[dict[int, Output]]:
            outputs = (output for wait in waits for output in wait())
            return [{number: next(outputs) for number in own} for own in wanted]

        return collect

    def _margins(self, outputs: dict[int, Output]) -> dict[int, float]:
        margins = {number: self.margin(output) for number, output in outputs.items()}
        if not all(map(math.isfinite, margins.values())):
            cause = "Its weights may be damaged." if self.runtime.precision == "fp32" else "Try --precision fp32."
            raise ScoringError(f"The model gave no finite score for an image that was read well. {cause}")
        return margins

    def _examined(self, prepared: Prepared, outputs: dict[int, Output]) -> Examined:
        curve = (self.runtime.config.get("calibration") or {}).get("probability")
        assessment = with_provenance(judge(prepared, self._margins(outputs), curve), prepared.provenance)
        places = filter(None, (prepared.pictures[number].place for number in sorted(outputs)))
        sketches = tuple(place.sketch for place in places if prepared.sketch is not None)
        return Examined(assessment, prepared, sketches, outputs[0].stopped_early)


def _unpickle(load: Callable[[], Detector], fingerprint: str) -> Detector:
    detector = load()
    if detector.fingerprint != fingerprint:
        raise UsageError("The model's files or the trust list have changed since this detector was loaded.")
    return detector
