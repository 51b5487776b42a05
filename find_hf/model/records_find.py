"""Ties what a configuration says of a model to its weights. It is copied into saved models.

The calibration and the training record are true of one set of weights. `record_ties` maps a digest of each record to a
digest of those weights, and a record whose weights have changed is dropped. A record without a tie is new, or was saved
by release 0.2.0, and is tied to the weights that it is first seen with.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import torch

RECORDS, TIES = ("calibration", "provenance"), "record_ties"
_VALUES_PER_TENSOR = 4096


class RecordsFollowWeights:
    """Put before `PreTrainedModel` among a model's bases, it checks the records at every load and save."""

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:
        loaded = super().from_pretrained(*args, **kwargs)  # type: ignore[misc]
        tie_records(loaded[0] if isinstance(loaded, tuple) else loaded)
        return loaded

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any:
        tie_records(self, kwargs.get("state_dict"))
        return super().save_pretrained(*args, **kwargs)  # type: ignore[misc]


def tie_records(model: Any, state_dict: Mapping[str, torch.Tensor] | None = None) -> None:
    """Drop the records that describe other weights than the model's, and tie the rest to these."""
    config = {name: getattr(model.config, name, None) for name in (*RECORDS, TIES)}
    tensors = list((state_dict or model.state_dict()).values())
    # Weights that are offloaded cannot be read.
    if any(config.values()) and not any(tensor.is_meta for tensor in tensors):
        model.config.update({key: new for key, new in records_of(config, tensors).items() if new != config[key]})


def records_of(config: Mapping[str, Any], tensors: Iterable[torch.Tensor]) -> dict[str, Any]:
    """The records that hold for these weights, None in place of the others, and the ties."""
    weights, ties = weights_digest(tensors), config.get(TIES) or {}
    kept = {name: config.get(name) for name in RECORDS}
    kept = {name: record if ties.get(_digest(record), weights) == weights else None for name, record in kept.items()}
    return kept | {TIES: {_digest(record): weights for record in kept.values() if record} or None}


def weights_digest(tensors: Iterable[torch.Tensor]) -> str:
    """Training moves nearly all of a tensor, so a sample of each is enough. Their names and order do not count."""
    samples = (tensor.detach().flatten()[:: tensor.numel() // _VALUES_PER_TENSOR | 1] for tensor in tensors)
    return _digest(sorted({hashlib.sha256(sample.cpu().float().numpy().tobytes()).hexdigest() for sample in samples}))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
