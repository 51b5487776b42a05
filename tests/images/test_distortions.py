import random
from collections import Counter

import numpy as np
import pytest
from helpers import picture
from hypothesis import given, strategies as st

from find_hf.images import encode, open_image
from find_hf.images.distortions import DISTORTIONS, distort, draw_chain
from find_hf.images.photographs import photograph

PHOTO = open_image(photograph("china"))


@pytest.mark.parametrize("kind", DISTORTIONS)
def test_more_strength_is_more_damage(kind):
    before = PHOTO.tobytes()
    mild, harsh = (DISTORTIONS[kind](PHOTO, strength, random.Random(0)).resize(PHOTO.size) for strength in (0, 1))
    mild, harsh = (np.abs(np.asarray(image, float) - PHOTO).mean() for image in (mild, harsh))
    assert 0 < mild < harsh or (kind == "greyscale" and 0 < mild == harsh)
    assert PHOTO.tobytes() == before


@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_compression_goes_down_to_quality_25(format):
    expected = open_image(encode(PHOTO, format, quality=25, method=2))
    assert DISTORTIONS[format.lower()](PHOTO, 1, random.Random(0)).tobytes() == expected.tobytes()


def test_chains_have_one_to_three_steps_of_every_kind():
    chains = [draw_chain(seed) for seed in range(300)]
    assert {len(chain) for chain in chains} == {1, 2, 3}
    assert Counter(step.kind for chain in chains for step in chain).keys() == DISTORTIONS.keys()
    assert [step.kind for step in chains[0]] == ["crop", "webp"]  # Stored scores depend on it.


@given(st.integers(0, 2**32), st.sampled_from([(1, 1), (3, 200), (130, 90), (5000, 2)]))
def test_a_seed_repeats_its_damage_on_any_size(seed, size):
    image = picture().resize(size)
    once, again = distort(image, seed), distort(image, seed)
    assert once.mode == "RGB" and max(once.size) <= 2048 and once.tobytes() == again.tobytes()
