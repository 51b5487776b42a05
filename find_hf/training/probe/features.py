"""The features of every example. Each is cached by its image's content, so a run resumes, and the next one is quick."""

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from huggingface_hub.constants import HF_ASSETS_CACHE
from tqdm import tqdm

from ...data import ImageSet
from ...disk.cache import FileCache
from ...errors import ImageError, UsageError
from ...images import open_image
from ...images.distortions import DISTORTIONS, Step, draw_chain
from ...model.modeling_find import FindForImageClassification
from ...recipes.probe import ProbeRecipe
from ...seeding import derive_seed
from ..damage import Damage
from ..trainer import Preprocess
from .extractor import Extractor
from .planning import ORIGINALS, TWINS, Example, Form, chain_seed, draw_counts, plan, sources_of
from .rendering import Renderer
from .twins import Autoencoder

logger = logging.getLogger(__name__)

CACHE_BYTES = 8 * 2**30
_VERSION = 1  # Raise it when an example's pixels change for the same settings.
_IMAGES_AT_ONCE = 8
# An image's examples: their forms, and a row of features for each.
Found = tuple[np.ndarray, np.ndarray]


@dataclass
class Features:
    """`values`, `image` and `form` have a row for each example; the other arrays have one for each image.

    `chains` has the steps that made each distorted example, by its row.
    """

    values: torch.Tensor
    image: np.ndarray
    form: np.ndarray
    labels: np.ndarray
    sources: np.ndarray
    groups: np.ndarray
    chains: Mapping[int, list[Step]] = field(default_factory=dict)

    @property
    def readable(self) -> np.ndarray:
        """Whether each image has any example."""
        return np.isin(np.arange(len(self.labels)), self.image)


@dataclass
class Collector:
    render: Renderer
    extract: Extractor
    seed: int

    @classmethod
    def of(cls, model: Any, processor: Any, recipe: ProbeRecipe, accelerator: Accelerator, seed: int) -> "Collector":
        if not isinstance(model, FindForImageClassification) or recipe.model["freeze"] != 1:
            raise UsageError("A recipe with a [probe] table is for the method find, with model.freeze = 1.")
        if unknown := set(recipe.probe.withheld_distortions) - DISTORTIONS.keys():
            raise UsageError(f"There is no distortion {min(unknown)!r}. Choose from: {', '.join(DISTORTIONS)}.")
        # Without pretrained weights nothing is downloaded.
        names = [name for name in recipe.probe.twins if recipe.model["pretrained"] or Path(name).is_dir()]
        with accelerator.local_main_process_first():
            autoencoders = [Autoencoder(name, accelerator.device, accelerator.mixed_precision) for name in names]
        render = Renderer(recipe, processor.views, autoencoders)
        return cls(render, Extractor(model, processor, accelerator, recipe), seed)

    def collect(
        self,
        images: ImageSet,
        preprocess: Preprocess,
        track: str,
        accelerator: Accelerator,
        damage: Damage,
        known: Mapping[int, Found],
    ) -> Features | None:
        """`track` names what `preprocess` does. Images that are `known` are not read. Only rank 0 gets a result.

        Of identical images in a class only the first has examples, or one would be held out while another is learned.
        """
        sources = sources_of(images)
        draws = draw_counts(list(zip(images.labels.tolist(), sources, strict=True)), self.render.recipe.draws)
        distinct = np.sort(np.unique(2 * images.first_copies() + images.labels, return_index=True)[1])
        if len(distinct) < len(images) and accelerator.is_main_process:
            logger.warning("%d images are copies of others. Each picture counts once.", len(images) - len(distinct))
        wanted = distinct[~np.isin(distinct, list(known))]
        mine = wanted[accelerator.process_index :: accelerator.num_processes]
        # What a track does to one image can depend on the others, as the size of a matched crop does.
        track += images.content_id * (track != "raw")
        found = dict(self._of(images, preprocess, track, mine, draws, damage, accelerator.is_main_process))
        parts: Any = [(found, damage.files)] * accelerator.num_processes
        if accelerator.num_processes > 1:
            torch.distributed.gather_object(parts[0], parts if accelerator.is_main_process else None, dst=0)
        if not accelerator.is_main_process:
            return None
        for theirs, damaged in parts[1:]:
            found |= theirs
            damage.files |= damaged
        found = dict(sorted({**known, **found}.items()))
        image = np.repeat(list(found), [len(forms) for forms, _ in found.values()]).astype(int)
        form = np.concatenate([np.empty(0, int), *(forms for forms, _ in found.values())])
        values = np.concatenate([np.empty((0, self.extract.width), np.float32), *(rows for _, rows in found.values())])
        rows = np.flatnonzero(form == Form.DISTORTED)
        numbers = np.arange(len(rows)) - image[rows].searchsorted(image[rows])
        seeds = (derive_seed(self.seed, digest) for digest in images.digests[image[rows]])
        chains = dict(zip(rows.tolist(), map(draw_chain, map(chain_seed, seeds, numbers)), strict=True))
        return Features(torch.from_numpy(values), image, form, images.labels, sources, images.groups, chains)

    def _of(
        self,
        images: ImageSet,
        preprocess: Preprocess,
        track: str,
        indices: np.ndarray,
        draws: Sequence[float],
        damage: Damage,
        show: bool,
    ) -> Iterator[tuple[int, Found]]:
        recipe, cache = self.render.recipe, FileCache(Path(HF_ASSETS_CACHE, "find-hf", "features"), CACHE_BYTES)
        seeds = {index: derive_seed(self.seed, images.digests[index]) for index in indices}
        twins, settings = bool(self.render.autoencoders), self._digests(track)
        plans = {i: plan(int(images.labels[i]), draws[i], recipe, twins, seeds[i]) for i in indices}

        def key(index: int, example: Example) -> str:
            return f"{settings[example.form]} {seeds[index]} {example.form:d} {example.number}"

        stored = {i: {example: cache.get(key(i, example)) for example in plans[i]} for i in indices}
        missing = [index for index in indices if None in stored[index].values()]

        rows = zip(missing, images.select(np.array(missing, dtype=int)), strict=True)
        with tqdm(total=len(indices), initial=len(indices) - len(missing), unit="image", disable=not show) as bar:
            while part := list(islice(rows, _IMAGES_AT_ONCE)):
                stacks: dict[tuple[int, Example], np.ndarray] = {}
                for index, row in part:
                    try:
                        image = open_image(preprocess(row))
                    except ImageError as error:
                        damage.note(row["id"], row["label"], str(error))
                        del stored[index]
                        continue
                    damage.note(row["id"], row["label"])
                    examples = [example for example, value in stored[index].items() if value is None]
                    pixels = self.render(image, examples, seeds[index])
                    stacks |= {(index, example): stack for example, stack in zip(examples, pixels, strict=True)}
                for (index, example), values in zip(stacks, self.extract(list(stacks.values())), strict=True):
                    stored[index][example] = values.tobytes()
                    cache.put(key(index, example), values.tobytes())
                bar.update(len(part))
        for index in list(stored):
            own = stored.pop(index)
            table = np.frombuffer(b"".join(filter(None, own.values())), np.float32).reshape(len(own), -1)
            yield int(index), (np.array([example.form for example in own], dtype=int), table)

    def _digests(self, track: str) -> dict[int, str]:
        """For each form, a digest of the settings that its examples depend on."""
        recipe = self.render.recipe
        shared = [_VERSION, self.extract.identity, track, recipe.augment.model_dump(), recipe.noise.epsilon]
        paired = [recipe.probe.margin, [autoencoder.sha256 for autoencoder in self.render.autoencoders]]
        return {
            form: hashlib.sha256(json.dumps([shared, paired * (form in (*TWINS, *ORIGINALS))]).encode()).hexdigest()
            for form in Form
        }
