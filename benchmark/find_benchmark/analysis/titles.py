"""Which models may be averaged, and the name that they get in the tables.

A set of models is one finished model, or the models of one recipe: at most one for each training subset and seed.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..run.header import POOLED, Header, digest
from .cells import Cell


@dataclass(frozen=True)
class _Model:
    """One set of weights, scored in one precision."""

    cells: list[Cell]

    @property
    def header(self) -> Header:
        return self.cells[0].header

    @property
    def available_images(self) -> int:
        """Those that it trained on and those held out. Unlike their hashes, the sum does not depend on the seed."""
        record = self.header.detector.training_record or {}
        return sum(count for key in ("images", "selection_images") for count in record.get(key, {}).values())

    def goes_with(self, other: "_Model") -> bool:
        ours, theirs = self.header.detector, other.header.detector
        return (
            ours.kind == theirs.kind == "method"
            and (ours.train_subset, ours.seed) != (theirs.train_subset, theirs.seed)
            and (ours.train_subset != theirs.train_subset or self.available_images == other.available_images)
            and (ours.source, ours.reconstruction_model) == (theirs.source, theirs.reconstruction_model)
            and self.header.precision == other.header.precision
            and _agree((ours.training_record or {}).get("recipe"), (theirs.training_record or {}).get("recipe"))
        )


def _agree(first: Any, second: Any) -> bool:
    """A key that only one of two recipes has was added by a later release, and does not set them apart."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return all(_agree(first[key], second[key]) for key in first.keys() & second.keys())
    return bool(first == second)


def titles(cells: Sequence[Cell]) -> dict[Cell, str]:
    """Sets that share a name on the same data are told apart by a hash of their weights, or by precision."""
    namesakes = defaultdict(list)
    for cell in cells:
        detector = cell.header.detector
        namesakes[detector.title, cell.header.data_id, detector.train_subset == POOLED].append(cell)
    found: dict[Cell, str] = {}
    for (name, *_), own in namesakes.items():
        sets = _model_sets(_models(own))
        weights = [digest(sorted({c.header.detector.scorer for m in members for c in m.cells}))[:6] for members in sets]
        precisions = [members[0].header.precision for members in sets]
        for members, own_weights, precision in zip(sets, weights, precisions, strict=True):
            marks = [own_weights] * (len(set(weights)) > 1) + [precision] * (len(set(precisions)) > 1)
            marks += [members[0].header.detector.kind] * (len(set(zip(weights, precisions, strict=True))) < len(sets))
            title = f"{name} [{', '.join(marks)}]" if marks else name
            found |= {cell: title for model in members for cell in model.cells}
    return found


def _models(cells: list[Cell]) -> list[_Model]:
    """The control is fitted anew in each run. Imports have a hash for each track, and are matched newest to newest."""
    models = defaultdict(list)
    imports: dict[tuple[Any, ...], dict[str, int]] = defaultdict(dict)
    for cell in sorted(cells, key=lambda cell: cell.header.created, reverse=True):
        header, detector = cell.header, cell.header.detector
        place = detector.kind, detector.train_subset, detector.seed, header.precision
        weights: str | int = "" if detector.kind == "control" else detector.scorer
        if detector.source == "imported":
            known = imports[place, header.track]
            weights = known.setdefault(detector.scorer, len(known))
        models[place, weights].append(cell)
    return [_Model(own) for own in models.values()]


def _model_sets(models: list[_Model]) -> list[list[_Model]]:
    """Where two models could fill one place, those from one machine, and then the newest, stay together."""

    def origin(model: _Model) -> tuple[Any, ...]:
        return len(model.cells), model.header.hardware, model.header.created, model.header.detector.scorer

    sets: list[list[_Model]] = []
    for model in sorted(models, key=origin, reverse=True):
        if match := next((members for members in sets if all(map(model.goes_with, members))), None):
            match.append(model)
        else:
            sets.append([model])
    return sets
