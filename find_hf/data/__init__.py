"""Labelled images from folders, Arrow or Parquet files and the Hub, in one `datasets` schema."""

from .catalog import Catalog, open_data
from .imageset import FEATURES, ImageSet

__all__ = ["FEATURES", "Catalog", "ImageSet", "open_data"]
