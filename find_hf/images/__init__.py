"""From bytes to pixels, and finding the files that hold them."""

from .decoding import decode, encode, open_image, peek
from .formats import FORMATS
from .inputs import ImageSource, stored_source

__all__ = ["FORMATS", "ImageSource", "decode", "encode", "open_image", "peek", "stored_source"]
