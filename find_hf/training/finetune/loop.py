"""The training loop."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from accelerate.utils import broadcast_object_list, gather_object
from PIL import Image
from torch import nn
from tqdm import tqdm

from ...collator import NoiseAugmentingCollator
from ...data import ImageSet
from ...disk.atomic import replacing
from ...errors import UsageError
from ...recipes.finetune import FineTuneRecipe
from ...seeding import derive_seed
from ...storage.ownership import METRICS_FILE
from ...storage.saving import is_finished_model
from ..checkpoint import CHECKPOINT_FILE
from ..damage import Damage
from ..trainer import Run
from .batches import Loader, Portion, create_loader
from .kept import Batch, KeptFeatures
from .optim import create_optimizer, lr_factor
from .state import restore_state, save_state
from .step import accumulate_gradients, set_training_mode
from .validation import validate


class Loop:
    """Trains the run's model in place from its progress on, and leaves it with the weights of its best epoch."""

    def __init__(self, recipe: FineTuneRecipe, run: Run) -> None:
        accelerator, model, hardware, progress = run.accelerator, run.model, run.hardware, run.progress
        self.recipe, self.run, self.accelerator, self.model, self.progress = recipe, run, accelerator, model, progress
        self.micro_batch = hardware.micro_batch_on(accelerator.device)
        self.loader = create_loader(recipe, run)
        self.plain_loader = replace(self.loader, collator=NoiseAugmentingCollator(run.processor, kinds=(), seed=0))
        model.to(accelerator.device, memory_format=hardware.memory_format)
        optimizer = create_optimizer(model, recipe.optimizer)
        self.best = restore_state(run.output / CHECKPOINT_FILE, model, optimizer) if progress.step else {}
        self.kept = KeptFeatures(model, accelerator, self.micro_batch) if recipe.feature_draws else None
        self.parallel_model, self.optimizer = accelerator.prepare(self.kept or model, optimizer)
        if hardware.compile:
            self.parallel_model = torch.compile(self.parallel_model)
        if accelerator.scaler and progress.scaler:
            accelerator.scaler.load_state_dict(progress.scaler)
        self._damage = Damage(progress.damaged)
        self._saved_at = time.monotonic()

    def train(self) -> None:
        progress, accelerator, (training, validation, _) = self.progress, self.accelerator, self.run.images
        per_epoch = math.ceil(len(training) / self.recipe.batch_size)
        total = per_epoch * self.recipe.epochs
        # A finished model's head has learned on the statistics that it has.
        if not progress.step and self.recipe.statistics_images and not self.run.start:
            self._fit_statistics(training)
        with tqdm(total=total, initial=progress.step, unit="step", disable=not accelerator.is_main_process) as bar:
            for epoch in range(progress.step // per_epoch, self.recipe.epochs):
                if epoch and self.recipe.optimizer.lr * self._lr_factor(total) < self.recipe.optimizer.stop_lr:
                    break
                for batch in self._epoch(training, epoch, progress.step % per_epoch):
                    self._step(batch, total)
                    if progress.epoch_losses:
                        bar.set_postfix(epoch=epoch + 1, loss=progress.epoch_losses[-1], refresh=False)
                    bar.update()
                    if progress.step % per_epoch and self._checkpoint_due():
                        self._save()
                self._end_epoch(epoch + 1, validation)
        self.model.to(memory_format=torch.contiguous_format).load_state_dict(self.best, strict=False)

    def _epoch(self, training: ImageSet, epoch: int, skip: int) -> Iterable[Batch]:
        """With kept features, the batches of the first `feature_draws` epochs come again, in new orders."""
        draw = epoch % self.recipe.feature_draws if self.kept else epoch
        seed = derive_seed(self.run.seed, "epoch", draw)
        batches = self._batches(self.loader, training.shuffled(seed), seed, 0 if self.kept else skip)
        if not self.kept:
            return batches
        kept = self.kept.keep(draw, batches)
        order = np.random.default_rng(derive_seed(self.run.seed, "order", epoch)).permutation(len(kept))
        return [kept[number] for number in (order if epoch > draw else sorted(order))[skip:]]

    def _lr_factor(self, total: int) -> float:
        accuracies = [record["val/balanced_accuracy"] for record in self.progress.history]
        return lr_factor(self.recipe.optimizer, self.progress.step, total, accuracies)

    def _step(self, batch: Batch, total: int) -> None:
        progress, accelerator, settings = self.progress, self.accelerator, self.recipe.optimizer
        torch.manual_seed(derive_seed(self.run.seed, "step", progress.step, accelerator.process_index))
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * self._lr_factor(total)
        set_training_mode(self.parallel_model)
        loss = accumulate_gradients(
            accelerator,
            self.parallel_model,
            batch["pixel_values"],
            batch["labels"],
            self.micro_batch,
            self.recipe.label_smoothing,
        )
        progress.step += 1
        if loss is None:
            return
        if settings.clip_norm:
            accelerator.clip_grad_norm_(self.model.parameters(), settings.clip_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        value = float(loss)
        if not math.isfinite(value):
            raise UsageError(f"The loss became {value} at step {progress.step}. Lower optimizer.lr.")
        progress.epoch_losses.append(value)
        accelerator.log({"train/loss": value, "train/lr": self.optimizer.param_groups[0]["lr"]}, step=progress.step)

    def _end_epoch(self, epoch: int, validation: ImageSet) -> None:
        progress = self.progress
        if not progress.epoch_losses:
            raise UsageError("None of the training images can be read.")
        self._share_buffers()
        batches: Iterable[Batch] = (b for b in self._batches(self.plain_loader, validation, 0) if len(b["labels"]))
        batches = self.kept.keep("validation", batches) if self.kept else batches
        metrics = validate(self.kept or self.model, batches, self.micro_batch)
        metrics["train/epoch_loss"] = sum(progress.epoch_losses) / len(progress.epoch_losses)
        self.accelerator.log(metrics, step=progress.step)
        record = {"epoch": epoch, "step": progress.step, **metrics}
        progress.history.append(record)
        progress.epoch_losses = []
        if progress.best is None or _merit(record) > _merit(progress.best):
            progress.best = record
            frozen = {name for name, parameter in self.model.named_parameters() if not parameter.requires_grad}
            state = self.model.state_dict()
            self.best = {name: tensor.to("cpu", copy=True) for name, tensor in state.items() if name not in frozen}
        self._save()

    def _share_buffers(self) -> None:
        """Batch statistics drift apart over processes. All validate the main one's, which are the ones saved."""
        if self.accelerator.num_processes > 1:
            for buffer in self.model.buffers():
                torch.distributed.broadcast(buffer, src=0)

    def _fit_statistics(self, training: ImageSet) -> None:
        if not hasattr(self.model, "fit_statistics"):
            raise UsageError("This method has no feature statistics. Set statistics_images = 0.")
        seed = derive_seed(self.run.seed, "statistics")
        # Every process reads the same images, without their noised copies.
        loader = replace(self.loader, rank=0, processes=1, batch_size=self.micro_batch)
        portions = loader.portions(training.sample(max(self.recipe.statistics_images, 2), seed), seed)
        batches = [self._to_batch(self.plain_loader, portion)["pixel_values"] for portion in portions if portion.crops]
        for module in self.model.eval().modules():
            if (
                isinstance(module, nn.BatchNorm2d)
                and module.running_var is not None
                and (module.running_var == 1).all()
            ):
                module.train()  # It has seen no data yet, so only a batch's own statistics resemble training.
        if batches:
            self.model.fit_statistics(batches)

    def _to_batch(self, loader: Loader, portion: Portion) -> Batch:
        """Noise is added on the device: at thousands of images a second, workers could not keep up."""
        device = self.accelerator.device
        if portion.crops is None:
            view = loader.collator.image_processor.view(Image.new("RGB", (1, 1)))
            nothing = torch.empty(0, 3, view.height, view.width, device=device)
            return {"pixel_values": nothing, "labels": torch.empty(0, dtype=torch.long, device=device)}
        return loader.collator.finish(portion.crops._replace(images=portion.crops.images.to(device, non_blocking=True)))

    def _batches(self, loader: Loader, images: ImageSet, seed: int, skip: int = 0) -> Iterator[Batch]:
        for portion in loader.portions(images, seed, skip):
            for outcome in portion.outcomes:
                self._damage.note(*outcome)
            batch = self._to_batch(loader, portion)
            if batch["pixel_values"].ndim == 4:
                batch["pixel_values"] = batch["pixel_values"].to(memory_format=self.run.hardware.memory_format)
            yield batch

    def _checkpoint_due(self) -> bool:
        """The main process's clock decides for all."""
        seconds = self.run.hardware.checkpoint_seconds
        waited = time.monotonic() - self._saved_at >= (600 if seconds is None else seconds)
        return bool(broadcast_object_list([waited])[0])

    def _save(self) -> None:
        progress = self.progress
        progress.damaged |= dict(gather_object(list(self._damage.files.items())))
        self._damage.files |= progress.damaged
        if self.accelerator.is_main_process:
            progress.scaler = self.accelerator.scaler.state_dict() if self.accelerator.scaler else {}
            save_state(self.run.output / CHECKPOINT_FILE, progress, self.model, self.optimizer, self.best)
            if not is_finished_model(self.run.output):  # A model keeps its metrics until the new one replaces it.
                with replacing(self.run.output / METRICS_FILE) as file:
                    file.write_text(progress.metrics_lines())
        self._saved_at = time.monotonic()


def _merit(record: dict[str, float]) -> tuple[float, float]:
    return record["val/balanced_accuracy"], -record["val/loss"]
