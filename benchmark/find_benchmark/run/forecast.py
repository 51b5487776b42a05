"""What a run would still do: the work, the downloads and an estimate of the time. It trains and scores nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from tqdm import tqdm

from find_hf.data import ImageSet
from find_hf.recipes import ProbeRecipe
from find_hf.training import Job

from . import needs
from .cells import reusable_scores
from .detectors import is_code
from .results import files_in
from .runnable import RunnableDetector
from .runner import Evaluation

# Assumed images a second in training and in scoring, for a ViT-B/16 on one GPU or on a few processor cores.
RATES = {"cuda": (500, 500), "mps": (30, 100), "cpu": (3, 10)}


@dataclass(frozen=True)
class Work:
    """`images` counts an image once in each epoch. `reads` are the images that must be at hand.

    `seconds` is None for code whose cost cannot be known. A training has no `cells`.
    """

    title: str
    cells: int
    images: int
    reads: list[ImageSet]
    seconds: float | None
    downloads: Sequence[needs.Download]


class Forecast:
    def __init__(self, run: Evaluation) -> None:
        self.run, self.missing_bytes = run, cache(needs.missing_bytes)
        self.training_rate, self.scoring_rate = RATES.get(run.device.type, RATES["cpu"])
        # The models of one method share their reconstructions of the test images.
        self._reconstructed: dict[str, set[Any]] = {}

    def text(self) -> str:
        if not (work := [piece for piece in self._work() if piece.reads]):
            return "Nothing is left to do."
        lines = []
        for piece in work:
            what, size = ("Score", f"in {piece.cells} cells") if piece.cells else ("Train", "over all epochs")
            time = "at a speed that is unknown" if piece.seconds is None else f"about {_duration(piece.seconds)}"
            lines.append(f"{what} {piece.title}: {piece.images:,} images {size}, {time}")
        known = [piece.seconds for piece in work if piece.seconds is not None]
        unknown = " Functions and DetectZoo's detectors come on top, with any weights that they fetch."
        return "\n".join(
            [
                *lines,
                "",
                f"Work: {sum(not p.cells for p in work)} trainings and {sum(p.cells for p in work)} cells.",
                f"Download: {_image_download(work)}, and {self._model_download(work)}.",
                f"Estimated time in one job: {_duration(sum(known)) if known else 'unknown'}. It is not measured: it "
                f"assumes that a ViT-B/16 on {self.run.device.type} takes {self.training_rate} images a second in "
                f"training and {self.scoring_rate} in scoring. Larger networks are scaled by their arithmetic, and a "
                "reconstruction model counts as Stable Diffusion 1.5." + unknown * (len(known) < len(work)),
            ]
        )

    def _work(self) -> Iterator[Work]:
        run, plan = self.run, self.run.plan
        for options in plan.detectors:
            title = options.name or options.model
            settings, downloads = (None, []) if is_code(options.model) else needs.finished_model(options.model)
            # Knowing a model's stored scores takes its weights, which must not be fetched for it.
            if not files_in(run.folder.path) or any(self.missing_bytes(d) != 0 for d in downloads):
                yield self._tests(title, None, settings, downloads)
                continue
            with run.open(options) as runnable:
                yield self._tests(title, runnable, settings, downloads)
        for training in plan.trainings:
            job = training.job(plan.data)
            model, title = training.folder(job, run.folder.models), training.title(job)
            if job.is_answered_by(model):
                settings, downloads = job.recipe.model, needs.finished_model(str(model))[1]
                yield self._tests(title, run.trained(training, model), settings, downloads)
            else:
                yield self._training(title, job)
                yield self._tests(title, None, job.recipe.model, [])

    def _training(self, title: str, job: Job) -> Work:
        recipe: Any = job.recipe
        reads, is_probe = [job.images.training, job.images.validation], isinstance(recipe, ProbeRecipe)
        distinct = sum(map(len, dict.fromkeys(reads)))
        images = round(distinct * (recipe.draws if is_probe else recipe.epochs))
        same_each_epoch = recipe.model.get("cache") and not is_probe and recipe.augment.crop == "center"
        seconds = images * needs.network_cost(recipe.model) / self.training_rate
        seconds += (
            (distinct if same_each_epoch else images) * needs.reconstruction_cost(recipe.model) / self.scoring_rate
        )
        downloads = needs.training_downloads(recipe.model, recipe.probe.twins if is_probe else ())
        return Work(title, 0, images, reads, seconds, list(downloads))

    def _tests(
        self,
        title: str,
        runnable: RunnableDetector | None,
        settings: Mapping[str, Any] | None,
        downloads: Sequence[needs.Download],
    ) -> Work:
        folder, reads = self.run.folder, []
        unscored: set[tuple[str, int | None, int, str]] = set()
        for test in (test for group in self.run.plan.tests for test in group):
            header = runnable and self.run.header(runnable, test)
            if not (header and folder.finished([header])):
                known = reusable_scores(header, folder.reusable(test)) if header else {}
                images = zip(test.images.labels.tolist(), test.images.digests, strict=True)
                unscored.update((test.track.name, test.crop, *image) for image in images if image not in known)
                reads.append(test.images)
        if settings is None:
            return Work(title, len(reads), len(unscored), reads, None, downloads)
        cost = len(unscored) * needs.network_cost(settings)
        if each := needs.reconstruction_cost(settings):
            done = self._reconstructed.setdefault(f"{settings['reconstruction_model']} {each}", set())
            cost += len(unscored - done) * each
            done |= unscored
        return Work(title, len(reads), len(unscored), reads, cost / self.scoring_rate, downloads)

    def _model_download(self, work: Sequence[Work]) -> str:
        sizes = {download: self.missing_bytes(download) for piece in work for download in piece.downloads}
        missing = [
            f"{download.repo.partition('@')[0]} ({tqdm.format_sizeof(size, 'B') if size else 'size unknown'})"
            for download, size in sizes.items()
            if size != 0
        ]
        return f"these models: {', '.join(dict.fromkeys(missing))}" if missing else "no models"


def _image_download(work: Sequence[Work]) -> str:
    stores: dict[int, list[ImageSet]] = {}
    for images in dict.fromkeys(images for piece in work for images in piece.reads):
        stores.setdefault(id(images.store), []).append(images)
    size = sum(ImageSet.join(parts).download_size() for parts in stores.values())
    return tqdm.format_sizeof(size, "B of images") if size else "no images"


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{max(round(seconds / 60), 1)} min"
