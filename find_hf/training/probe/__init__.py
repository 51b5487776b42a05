"""Training by a recipe with a `[probe]` table: a frozen backbone's features, then a head on them."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from ...data import Catalog
from ...errors import UsageError
from ...model.configuration_find import FindConfig
from ...recipes.probe import ProbeRecipe
from ...scoring.calibration import photographs_needed
from ..checkpoint import CHECKPOINT_FILE, save_checkpoint
from ..damage import Damage
from ..start import Start
from ..trainer import Images, Run, Trainer, require_both_classes
from .features import Collector
from .fit import fit_heads
from .logistic import standardise
from .migration import FEATURES_FOLDER, earlier_recipes, stored_features
from .planning import Form
from .teaching import remember, teach

logger = logging.getLogger(__name__)


class ProbeTrainer(Trainer[ProbeRecipe]):
    scratch = (FEATURES_FOLDER,)

    def choose_images(
        self, data: Catalog, generators: Sequence[str], max_samples: int | None, seed: int, start: Start | None
    ) -> Images:
        images, limit = data.load("train", generators), self.recipe.probe.max_images
        if not max_samples and len(images) > limit:
            whole, images = len(images), images.capped(limit, seed)
            logger.warning("Using %d of %d images. --max-samples sets another limit.", len(images), whole)
        images = images.sample(max_samples, seed)
        if not _can_be_taught(start):
            require_both_classes(images, 2, "Training")
        return Images(images, images, "folds")  # Each image is held out in turn.

    def earlier(self) -> Iterator[Self]:
        return (type(self)(recipe) for recipe in earlier_recipes(self.recipe))

    def fit(self, run: Run) -> dict[str, Any]:
        accelerator, progress, settings = run.accelerator, run.progress, self.recipe.probe
        is_taught, images = _can_be_taught(run.start), run.images.training
        if is_taught:  # It remembers its twins. If only the new images were distorted, it would learn the distortions.
            distorted = settings.distorted * (Form.DISTORTED in run.model.head.memory.roles.tolist())
            settings = settings.model_copy(update={"twins": (), "distorted": distorted})
        recipe = self.recipe.model_copy(update={"probe": settings})
        collector = Collector.of(run.model, run.processor, recipe, accelerator, run.seed)
        known, damaged = stored_features(run.output) if progress.step else ({}, {})
        if accelerator.is_main_process and not progress.step:
            progress.step = 1
            save_checkpoint(run.output / CHECKPOINT_FILE, progress)
        damage, track = Damage(damaged), progress.settings["track"]
        if (features := collector.collect(images, run.preprocess, track, accelerator, damage, known)) is None:
            return {}
        if not len(features.values):
            raise UsageError("None of the images can be read.")

        logger.info("Fitting the head on %d examples.", len(features.values))
        head = run.model.head
        if is_taught:
            fit = teach(run.model, features, settings)
        else:
            head.mean, head.std = standardise(features.values)
            (fit,) = fit_heads(features, head, settings, [np.ones(len(images), dtype=bool)])
            if head.takes_networks:
                remember(run.model, features, fit)
            _warn_if_too_few(fit.operating.calibration["photographs"], settings.false_alarms)
        fit.write_to(head)
        run.model.config.calibration = fit.operating.calibration
        progress.best, progress.history, progress.damaged = fit.operating.metrics, [fit.operating.metrics], damage.files
        accelerator.log(fit.operating.metrics, step=1)
        return {"twins_sha256": [autoencoder.sha256 for autoencoder in collector.render.autoencoders]}


def _can_be_taught(start: Start | None) -> bool:
    """Fine-tuning outdates a head's memory, as it does its calibration. Such a model gets a new head."""
    is_calibrated = start and start.method == "find" and start.model.records["calibration"]
    return bool(start and is_calibrated and FindConfig(**start.model.config).has_memory)


def _warn_if_too_few(count: int, rate: float) -> None:
    if count < photographs_needed(rate):
        logger.warning(
            "%d real pictures are too few to set a false-alarm rate of %g%%, which needs %d. Expect up to %.0f%%.",
            *(count, 100 * rate, photographs_needed(rate), 100 / (count + 1)),
        )
