"""Which examples a probe makes of each image.

An example is one row of features. A source is a publisher, or else a generator or a folder of real pictures.
"""

import math
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...data import ImageSet
from ...data.names import EXTRA_PHOTOS
from ...labels import REAL
from ...recipes.probe import ProbeRecipe
from ...seeding import derive_seed

MAIN_PHOTOS = "photographs"
_MOST_REPEATS = 3
# The chance for each draw. Such copies teach little, and cost as much as any example.
_NOISED_SHARE = 0.05


class Form(IntEnum):
    """What an example shows. A twin is a real picture redrawn by an autoencoder, and its original is that picture."""

    DEGRADED = 0
    TWIN = 1
    NOISED = 2
    AS_FOUND = 3
    RESAVED = 4
    GRAINY = 5
    ORIGINAL = 6
    CROP_TWIN = 7
    CROP_ORIGINAL = 8
    RECOMPRESSED = 9
    DISTORTED = 10


EVERYDAY = (Form.AS_FOUND, Form.RESAVED, Form.RECOMPRESSED, Form.GRAINY)
TWINS, ORIGINALS = (Form.TWIN, Form.CROP_TWIN), (Form.ORIGINAL, Form.CROP_ORIGINAL)
CROP_PAIRS = (Form.CROP_TWIN, Form.CROP_ORIGINAL)
MADE = (*TWINS, Form.NOISED)


class Example(NamedTuple):
    """`number` tells apart the examples of one image that have the same form."""

    form: Form
    number: int = 0


def chain_seed(seed: int, number: int) -> int:
    """For that one of the distorted examples of the image with this seed."""
    return derive_seed(seed, "distorted", number)


def sources_of(images: ImageSet) -> np.ndarray:
    def source(group: str, label: int, generator: str, id: str) -> str:
        if group or label != REAL:
            return group or generator
        return "/".join(id.split("/")[:-1][:2]) if generator == EXTRA_PHOTOS else MAIN_PHOTOS

    return np.array(list(map(source, images.groups, images.labels, images.generators, images.ids)), dtype=str)


def draw_counts(sources: Sequence[tuple[int, str]], draws: float) -> list[float]:
    """How often to draw from each image, given its label and source.

    An image of a small source is drawn from more often, since more sources help more than more images of one.
    """
    sizes = Counter(sources)
    largest = {label: max(size for (own, _), size in sizes.items() if own == label) for label, _ in sizes}
    return [draws * min(math.sqrt(largest[key[0]] / sizes[key]), _MOST_REPEATS) for key in sources]


def plan(label: int, draws: float, recipe: ProbeRecipe, with_twins: bool, seed: int) -> list[Example]:
    """Fractions are rounded by chance, and in such a way that raising a count only adds examples."""

    def chance(purpose: str) -> float:
        return derive_seed(seed, purpose) / 2**63

    count = max(math.floor(draws + chance("count")), 1)
    first = (Form.AS_FOUND, Form.RESAVED)[:: 1 if chance("first") < 0.5 else -1]
    usual = [*first, *[Form.RECOMPRESSED] * recipe.probe.recompress]
    examples = [*map(Example, usual), *(Example(Form.DEGRADED, number) for number in range(count))][:count]
    distorted = math.floor(recipe.probe.distorted + chance("distorted"))
    examples += [Example(Form.DISTORTED, number) for number in range(distorted)]
    if chance("grainy") < recipe.probe.grainy_share * draws:
        examples.append(Example(Form.GRAINY))
    if chance("noised") < _NOISED_SHARE * draws and ("real" if label == REAL else "fake") in recipe.noise.kinds:
        examples.append(Example(Form.NOISED))
    if with_twins and label == REAL and chance("twin") < recipe.probe.twin_share * draws:
        forms = (Form.TWIN, Form.ORIGINAL) if chance("whole") < 0.5 else (Form.CROP_TWIN, Form.CROP_ORIGINAL)
        examples += [Example(form, number) for number in range(recipe.probe.twin_repeats) for form in forms]
    return examples
