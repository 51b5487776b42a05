"""Estimating a probe recipe on sources that it has not seen, and what each part of the recipe adds."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from find_hf.data import EXTRA_PHOTOS, ImageSet
from find_hf.errors import ImageError, UsageError
from find_hf.images import DISTORTIONS, open_image
from find_hf.labels import REAL
from find_hf.recipes import ProbeRecipe, ProbeSettings
from find_hf.training import (
    MAIN_PHOTOS,
    Collector,
    Damage,
    Features,
    Fit,
    Form,
    Hardware,
    Job,
    create_accelerator,
    fit_heads,
    sources_of,
    standardise,
)

from .tracks import get_tracks

logger = logging.getLogger(__name__)

TRACKS = ("raw", "jpeg96", "resaved", "grain10", "grain20")
_FOLD_TRACKS = {"raw": Form.AS_FOUND, "jpeg": Form.RECOMPRESSED, "resaved": Form.RESAVED, "grain": Form.GRAINY}
_FOLD_TRACKS["distorted"] = Form.DISTORTED
VARIANTS = {"whole recipe": {}, "no noised copies": {"noise_weight": 0}, "no twins": {"twin_weight": 0}}
# One kind of each sort: a codec, a filter, a change of colour and an overlay.
_WITHHELD = ("webp", "sharpening", "sepia", "caption")
# A variant, a track, a label, a source, and the margins of those images.
Margins = tuple[str, str, int, str, torch.Tensor]


def leave_out(job: Job, hardware: Hardware, by_folds: bool = False) -> dict[str, Any]:
    """Margins by variant, track and source, from heads that never saw that source or, `by_folds`, publisher."""
    if not isinstance(job.recipe, ProbeRecipe):
        raise UsageError("This needs a recipe with a [probe] table, such as robust.")
    accelerator, images, settings = create_accelerator(hardware), job.images.training, job.recipe.probe
    if accelerator.num_processes > 1:
        raise UsageError("This runs in one process.")
    if by_folds and not all(images.groups):
        raise UsageError("--by-folds needs a CSV file that names each image's publisher in its column `group`.")
    model, processor = job.build(accelerator)
    collector = Collector.of(model, processor, job.recipe, accelerator, job.seed)
    features = collector.collect(images, job.preprocess, job.track, accelerator, Damage(), {})
    assert features is not None
    head = model.head
    head.mean, head.std = standardise(features.values)
    variants = {name: settings.model_copy(update=changes) for name, changes in VARIANTS.items()}
    if settings.distorted:
        variants["no distortions"] = settings.model_copy(update={"withheld_distortions": tuple(DISTORTIONS)})
    if settings.distorted and by_folds:
        variants[f"no {', '.join(_WITHHELD)}"] = settings.model_copy(update={"withheld_distortions": _WITHHELD})
    record = {"by_folds": by_folds, "settings": job.settings() | job.recipe_as_built(model, processor)}
    if by_folds:
        fits = {name: _fit(name, features, head, own) for name, own in variants.items()}
        found = _by_folds(images, features, fits)
        record |= {"damage": _damage(features, fits)} if features.chains else {}
    else:
        found = _by_sources(_test_features(job, collector), features, head, variants)
    keys = ("variant", "track", "label", "source", "margins")
    rows = [dict(zip(keys, (*row, _rounded(own)), strict=True)) for *row, own in found]
    return record | {"rows": rows}


def _rounded(margins: torch.Tensor) -> list[float]:
    return margins.double().round(decimals=2).tolist()


def _fit(variant: str, features: Features, head: Any, settings: ProbeSettings) -> Fit:
    logger.info("Fitting: %s.", variant)
    return fit_heads(features, head, settings, [np.ones(len(features.labels), dtype=bool)])[0]


def _damage(features: Features, fits: dict[str, Fit]) -> dict[str, Any]:
    """Each distorted example's class, steps and margins, and the whole recipe's curve of probabilities."""
    rows = list(features.chains)
    return {
        "curve": next(iter(fits.values())).operating.calibration["probability"],
        "labels": features.labels[features.image[rows]].tolist(),
        "chains": [[(kind, round(strength, 2)) for kind, strength in chain] for chain in features.chains.values()],
        "margins": {variant: _rounded(fit.held_out_margins[rows]) for variant, fit in fits.items()},
    }


def _by_folds(images: ImageSet, features: Features, fits: dict[str, Fit]) -> Iterator[Margins]:
    """The training images as training's own folds score them, listed by generator or kind of real picture."""
    labels = images.labels[features.image]
    names = np.where(images.labels == REAL, images.kinds, images.generators)[features.image]
    for variant, fit in fits.items():
        margins = fit.held_out_margins
        for track, form in _FOLD_TRACKS.items():
            rows = features.form == form
            for label, name in sorted(set(zip(labels[rows].tolist(), names[rows], strict=True))):
                yield variant, track, label, name or MAIN_PHOTOS, margins[rows & (labels == label) & (names == name)]


def _by_sources(
    tests: dict[tuple[str, int, str], torch.Tensor], features: Features, head: Any, variants: dict[str, ProbeSettings]
) -> Iterator[Margins]:
    # A class's only source cannot be left out, and so is not tested.
    others = {key[1:]: (features.labels != key[1]) | (features.sources != key[2]) for key in tests}
    others = {source: kept for source, kept in others.items() if (features.labels[kept] == source[0]).sum() > 1}
    if {label for label, _ in others} != {0, 1}:
        raise UsageError("This needs a test split, two generators, and photographs of another kind in --extra-real.")
    for variant, settings in variants.items():
        logger.info("Fitting %d heads: %s.", len(others), variant)
        fits = dict(zip(others, fit_heads(features, head, settings, list(others.values())), strict=True))
        for (track, label, source), values in tests.items():
            if fit := fits.get((label, source)):
                fit.write_to(head)
                yield variant, track, label, source, head(values).detach().diff()[:, 0]


def _test_features(job: Job, collector: Collector) -> dict[tuple[str, int, str], torch.Tensor]:
    logger.info("Reading the test images.")
    stacks: dict[tuple[str, int, str], list[np.ndarray]] = defaultdict(list)
    for images in _test_images(job):
        for row, source in zip(images, sources_of(images).tolist(), strict=True):
            for track in get_tracks(TRACKS):
                if row["label"] == REAL or not track.grain:
                    try:
                        stack = collector.render.views.stack(open_image(track.apply(row)))
                    except ImageError as error:
                        logger.warning("Skipped %r: %s", row["id"], error)
                    else:
                        stacks[track.name, row["label"], source].append(stack)
    return {key: torch.from_numpy(collector.extract(own)) for key, own in stacks.items()}


def _test_images(job: Job) -> Iterator[ImageSet]:
    """The test split, with a shared pool once. Extra photographs have no such split, and are tested whole."""
    subsets = [own for name, own in job.data.subsets("test").items() if job.data.unsplit().get(name) is not own]
    if subsets:
        yield ImageSet.join([own.sample(None if len(own) <= 400 else 400) for own in subsets])
    training = job.data.load("train", job.generators)
    yield training.select(training.generators == EXTRA_PHOTOS)
