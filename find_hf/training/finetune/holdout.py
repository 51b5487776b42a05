"""Setting aside the images on which the best epoch is chosen, so that none has a relative among the training images."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...data import ImageSet
from ...errors import UsageError
from ...labels import LABEL_NAMES
from ...recipes.finetune import SelectionSettings
from ...seeding import derive_seed


def hold_out(images: ImageSet, copies: np.ndarray, settings: SelectionSettings, seed: int) -> tuple[ImageSet, ImageSet]:
    """The rest, and about the share that `settings` ask for. `copies` has the row of each image's first copy.

    Whole sets of relatives are held out. Where they exceed `max_holdout`, what is over is not used.
    """
    rest, picked = images.hold_out(settings.holdout, settings.max_holdout, seed)
    sets = _relatives(images, copies)
    if sets.max() + 1 == len(images):
        return rest, picked
    sizes = np.stack([np.bincount(sets, images.labels == label) for label in range(2)], axis=1)
    rows = np.random.default_rng(derive_seed(seed, "relatives")).permutation(len(images))
    # The images that were picked singly come first, since they are spread over the generators.
    rows = rows[np.isin(images.positions[rows], rest.positions).argsort(kind="stable")]
    order = np.unique(sets[rows], return_index=True)[1].argsort()
    wanted, total = np.bincount(picked.labels), sizes.sum(0)
    held, counts = np.zeros(len(sizes), dtype=bool), np.zeros(2)
    for number in order:
        after = counts + sizes[number]
        if (after < total).all() and abs(after - wanted).sum() < abs(counts - wanted).sum():
            held[number], counts = True, after
            if (counts >= wanted).all():
                break
    for label, name in enumerate(LABEL_NAMES):
        if not counts[label]:  # Each of its sets is too large, so the smallest must do.
            possible = order[((sizes[:, label] > 0) & (counts + sizes < total).all(1))[order]]
            if not len(possible):
                raise UsageError(f"Training needs two different images of each class. The {name} ones are identical.")
            number = possible[sizes[possible].sum(1).argmin()]
            held[number], counts = True, counts + sizes[number]
    return images.select(~held[sets]), images.select(held[sets]).capped(settings.max_holdout, seed)


def _relatives(images: ImageSet, copies: np.ndarray) -> np.ndarray:
    """A number for each image, which it shares with its copies and its group.

    A class that would have only one number must still be split, so its groups do not count.
    """
    rows = np.arange(len(images))

    def joined(names: np.ndarray) -> np.ndarray:
        firsts: dict[str, int] = {}
        groups = np.fromiter((firsts.setdefault(name, row) if name else row for row, name in enumerate(names)), int)
        links = np.ones(2 * len(rows), dtype=bool), (np.r_[rows, rows], np.r_[groups, copies])
        return np.asarray(connected_components(coo_array(links, shape=(len(rows),) * 2), directed=False)[1])

    def undivided(sets: np.ndarray) -> np.ndarray:
        return np.array([np.ptp(sets[images.labels == label]) == 0 for label in range(2)])[images.labels]

    groups, sets = images.groups, joined(images.groups)
    if (stuck := undivided(sets)).any():
        sets = joined(groups := np.where(stuck, "", groups))
    if (stuck := undivided(sets)).any():  # Copies that stand in both classes tie it to a group of the other class.
        sets = joined(np.where(np.isin(sets, sets[stuck]), "", groups))
    return sets
