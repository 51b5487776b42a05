"""Rebuilding the sample behind our figures from its public sources. The images themselves may not be redistributed."""

import hashlib
from pathlib import Path

from find_hf.images import encode, open_image

from ..corpus.fetching import SourceFile, download, fetch_missing, has_its_hash, read_manifest

MANIFEST = Path(__file__).parent / "manifest.csv"
# A PNG's bytes depend on the compressor that wrote it, so the crops that we make are also known by their pixels.
CROP_PIXELS = Path(__file__).parent / "crop_pixels.csv"
_CROP = 384


def rebuild(output: Path, server: str) -> list[str]:
    """Fetch each file that is missing from `output`. Returns a message for each that cannot be had."""
    pixels = {row["path"]: row["sha256_of_rgb"] for row in read_manifest(CROP_PIXELS)}

    def is_right(source: SourceFile, data: bytes) -> bool:
        if has_its_hash(source, data):
            return True
        return (
            source["path"] in pixels
            and hashlib.sha256(open_image(data).tobytes()).hexdigest() == pixels[source["path"]]
        )

    def read(source: SourceFile) -> bytes:
        data = download(server, source)
        return _centre_crop(data) if source["change"] else data

    return list(fetch_missing(read_manifest(MANIFEST), output, read, is_right).values())


def _centre_crop(data: bytes) -> bytes:
    image = open_image(data)
    left, top = (image.width - _CROP) // 2, (image.height - _CROP) // 2
    return encode(image.crop((left, top, left + _CROP, top + _CROP)), "PNG", optimize=True)
