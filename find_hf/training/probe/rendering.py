"""The pixels of each planned example."""

import random
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import torch
from PIL import Image

from ...images.augment import add_grain
from ...images.distortions import distort
from ...labels import REAL
from ...model.regions_find import Framing
from ...model.views_find import Views
from ...noise import add_noised_copies
from ...recipes.probe import ProbeRecipe
from ...seeding import derive_seed
from .draws import compress_like, draw_original, draw_part, recompress, resave, treat
from .planning import TWINS, Example, Form, chain_seed
from .twins import Autoencoder


class Renderer:
    def __init__(self, recipe: ProbeRecipe, views: Views, autoencoders: Sequence[Autoencoder]) -> None:
        self.recipe, self.views, self.autoencoders = recipe, views, autoencoders

    def __call__(self, image: Image.Image, examples: Sequence[Example], seed: int) -> Iterator[np.ndarray]:
        """A stack of views for each example. The twin of a crop, like its original, has no whole view."""
        views, augment, side = self.views, self.recipe.augment, max(self.views.size)
        picture = views.picture(image)

        def rng(*purpose: object) -> random.Random:
            return random.Random(derive_seed(seed, *purpose))

        def stack(seen: Image.Image) -> np.ndarray:
            return views.stack(seen, Framing())

        @cache
        def square(whole: bool, twin: bool) -> Image.Image:
            if not twin:
                return draw_original(picture, side + self.recipe.probe.margin, whole, rng("original"))
            redrawn = rng("autoencoder").choice(self.autoencoders).twin(square(whole, False))
            return redrawn if whole else compress_like(redrawn, picture)

        for form, number in examples:
            if form == Form.AS_FOUND:
                yield stack(picture)
            elif form == Form.RESAVED:
                yield stack(resave(picture, rng("resaved")))
            elif form == Form.RECOMPRESSED:
                yield stack(recompress(picture, rng("recompressed")))
            elif form == Form.DEGRADED:
                yield stack(draw_part(picture, side, augment, rng("degraded", number)))
            elif form == Form.DISTORTED:
                yield views.stack(distort(picture, chain_seed(seed, number)))
            elif form == Form.GRAINY:
                smaller = picture.reduce(max(picture.size) // 1600 + 1)
                yield stack(add_grain(smaller, rng("grain").uniform(5, 22), seed))
            elif form == Form.NOISED:
                noised, *_ = add_noised_copies(
                    torch.from_numpy(stack(picture))[None], [REAL], [seed], self.recipe.noise.epsilon
                )
                yield noised[1].round().byte().numpy()
            else:
                whole = form in (Form.TWIN, Form.ORIGINAL)
                pixels = stack(treat(square(whole, form in TWINS), side, augment, rng("pair", number)))
                yield pixels if whole else pixels[views.whole_view :]
