"""A training step of ours beside a plain fp32 timm loop, and the loader that feeds it."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any

import timm
import torch
from torch.nn import functional as F

from find_hf.collator import Crops, NoiseAugmentingCollator
from find_hf.images import Augment
from find_hf.labels import GENERATED, REAL
from find_hf.methods import get_method
from find_hf.recipes import FineTuneRecipe
from find_hf.training import Hardware, accumulate_gradients, create_accelerator, create_optimizer

from .timing import Task, repeat


def training_tasks(files: Sequence[str], overrides: Mapping[str, Any], hardware: Hardware) -> dict[str, Task]:
    """The `paper` recipe's step. Rates count the images that pass through the network, noised copies included."""
    method, accelerator = get_method("find"), create_accelerator(hardware)
    recipe, device = method.recipe("paper", overrides), accelerator.device
    assert isinstance(recipe, FineTuneRecipe)
    model, processor = method.build(method.options(**recipe.model))
    collator = NoiseAugmentingCollator(
        processor, augment=Augment(recipe.augment, processor), erase=recipe.augment.erase
    )
    micro_batch = hardware.micro_batch_on(device)
    count = min(recipe.batch_size, micro_batch * 4 // 3 // 2 * 2)
    total = count * 3 // 2

    def load() -> Crops:
        images = [collator.crop({"image": file}, seed) for seed, file in enumerate(islice(cycle(files), count))]
        return Crops(torch.stack(images).to(device), [REAL, GENERATED] * (count // 2), list(range(count)))

    crops, config = load(), model.config
    plain = timm.create_model(config.backbone, num_classes=2, **config.backbone_args).to(device)
    plain_optimizer = torch.optim.SGD(plain.parameters(), recipe.optimizer.lr, momentum=0.9, nesterov=True)
    ready = collator.finish(crops)
    model = model.to(device, memory_format=hardware.memory_format).train()
    model, optimizer = accelerator.prepare(model, create_optimizer(model, recipe.optimizer))
    stepped: Any = torch.compile(model) if hardware.compile else model

    def plain_step() -> None:
        F.cross_entropy(plain(ready["pixel_values"]), ready["labels"]).backward()
        plain_optimizer.step()
        plain_optimizer.zero_grad()

    def our_step() -> None:
        batch = collator.finish(crops)
        pixel_values = batch["pixel_values"].to(memory_format=hardware.memory_format)
        accumulate_gradients(accelerator, stepped, pixel_values, batch["labels"], micro_batch)
        optimizer.step()
        optimizer.zero_grad()

    precision = accelerator.mixed_precision.replace("no", "fp32")
    ours = f"our step, {precision}" + ", compiled" * hardware.compile + ", channels-last" * hardware.channels_last
    steps = {"plain timm loop, fp32": plain_step, ours: our_step, "our loader, one process": load}
    return {name: Task(partial(repeat, step, total), total) for name, step in steps.items()}
