"""What a run would still do: the work, the download and an estimate of the time. It trains and scores nothing."""

from collections.abc import Iterator
from dataclasses import dataclass

from tqdm import tqdm

from find_hf.data import ImageSet
from find_hf.recipes.probe import ProbeRecipe

from .cells import reusable_scores
from .detectors import open_detector
from .runnable import RunnableDetector
from .runner import Evaluation

# Assumed images a second in training and in scoring, for a ViT-B/16 on one GPU or on a few processor cores.
RATES = {"cuda": (500, 500), "mps": (30, 100), "cpu": (3, 10)}


@dataclass(frozen=True)
class Work:
    """`images` counts an image once in each epoch. `reads` are the images that must be at hand."""

    title: str
    trains: bool
    cells: int
    images: int
    reads: list[ImageSet]


def remaining_work(run: Evaluation) -> Iterator[Work]:
    plan = run.plan
    for options in plan.detectors:
        title = options.name or options.model
        if not run.folder.stored():  # Nothing can be reused, so the model need not be fetched.
            yield _tests(run, title, None)
            continue
        with open_detector(options, plan.data, run.scoring, run.batch_size) as runnable:
            yield _tests(run, title, runnable)
    for training in plan.trainings:
        job = training.job(plan.data)
        model, title = training.folder(job, run.folder.models), training.title(job)
        if job.is_answered_by(model):
            yield _tests(run, title, run.trained(training, model))
            continue
        reads = [job.images.training, job.images.validation]
        passes = job.recipe.draws if isinstance(job.recipe, ProbeRecipe) else getattr(job.recipe, "epochs", 1)
        yield Work(title, True, 0, round(passes * sum(map(len, dict.fromkeys(reads)))), reads)
        yield _tests(run, title, None)


def forecast(run: Evaluation) -> str:
    work = [piece for piece in remaining_work(run) if piece.trains or piece.cells]
    if not work:
        return "Nothing is left to do."
    training_rate, scoring_rate = RATES.get(run.device.type, RATES["cpu"])
    lines, total = [], 0.0
    for piece in work:
        total += (seconds := piece.images / (training_rate if piece.trains else scoring_rate))
        what = "Train" if piece.trains else "Score"
        size = f"{piece.images:,} images " + ("over all epochs" if piece.trains else f"in {piece.cells} cells")
        lines.append(f"{what} {piece.title}: {size}, about {_duration(seconds)}")
    stores: dict[int, list[ImageSet]] = {}
    for images in dict.fromkeys(images for piece in work for images in piece.reads):
        stores.setdefault(id(images.store), []).append(images)
    download = sum(ImageSet.join(parts).download_size() for parts in stores.values())
    return "\n".join(
        [
            *lines,
            "",
            f"Work: {sum(piece.trains for piece in work)} trainings and {sum(piece.cells for piece in work)} cells.",
            f"Download: {tqdm.format_sizeof(download, 'B of images') if download else 'no images'}, and any models "
            "that are not cached.",
            f"Estimated time in one job: {_duration(total)}. It is not measured: it assumes {training_rate} images a "
            f"second in training and {scoring_rate} in scoring, as for a ViT-B/16 on {run.device.type}.",
        ]
    )


def _tests(run: Evaluation, title: str, runnable: RunnableDetector | None) -> Work:
    cells, count, reads = 0, 0, []
    for group in run.plan.tests:
        seen: set[tuple[int, str]] = set()
        for test in group:
            if runnable:
                header = run.header(runnable, test)
                if run.folder.finished([header]):
                    continue
                seen |= reusable_scores(test, header, run.folder.stored()).keys()
            keys = list(zip(test.images.labels.tolist(), test.images.digests, strict=True))
            count += sum(key not in seen for key in keys)
            seen.update(keys)
            cells += 1
            reads.append(test.images)
    return Work(title, False, cells, count, reads)


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{max(round(seconds / 60), 1)} min"
