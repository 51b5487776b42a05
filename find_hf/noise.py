"""Algorithm 1 of the FIND paper: each real image gets a noised copy, labelled generated."""

from collections.abc import Collection, Sequence

import torch

from .labels import GENERATED, REAL
from .seeding import derive_seed

# The three kinds of the paper's Table 3. FIND itself is `real` alone.
KINDS = ("real", "fake", "pure")


def add_noised_copies(
    images: torch.Tensor,
    labels: Sequence[int],
    seeds: Sequence[int],
    epsilon: float = 50.0,
    kinds: Collection[str] = ("real",),
) -> tuple[torch.Tensor, list[int], list[int]]:
    """Extend a batch of images on the 0 to 255 scale, with their labels and seeds, by the noised copies.

    A copy's noise depends on its source's seed alone, so it is the same however a batch is split over processes.
    """
    batch, batch_labels, batch_seeds = [images.float()], list(labels), list(seeds)
    generator = torch.Generator(images.device)
    for image, label, seed in zip(batch[0], labels, seeds, strict=True):
        for kind in ("real", "pure") if label == REAL else ("fake",):
            if kind in kinds:
                copy_seed = derive_seed(seed, kind)
                eta = torch.randn(image.shape, generator=generator.manual_seed(copy_seed), device=image.device)
                source = 127.5 if kind == "pure" else image
                batch.append((source + epsilon * eta).clamp(0, 255)[None])
                batch_labels.append(GENERATED)
                batch_seeds.append(copy_seed)
    return torch.cat(batch), batch_labels, batch_seeds
