"""Labelled images inside archives and tables, on disk or on the Hub."""

from .hub import PINNED, hub_shards
from .shard import local_shard, shards_among
from .splits import shard_catalog

__all__ = ["PINNED", "hub_shards", "local_shard", "shard_catalog", "shards_among"]
