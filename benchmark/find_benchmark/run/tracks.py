"""Tracks: what is done to each file before a detector sees it."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median_low
from typing import TYPE_CHECKING

from PIL import Image, ImageFilter

from find_hf.errors import ImageError, UsageError
from find_hf.labels import GENERATED, REAL

# Tables need only the names of the tracks, so what is slow to import waits until an image comes.
if TYPE_CHECKING:
    from find_hf.data import ImageSet, Row
    from find_hf.images import ImageSource

MATCHED_CROP = 256
_JPEG_SIDE = 65_500
DEFAULT_TRACKS = ("raw", "matched")


@dataclass(frozen=True)
class Track:
    """A change to the images of the `classes` named, stored as JPEG (4:2:0) of that `quality`, or else as PNG."""

    name: str
    description: str
    classes: tuple[int, ...] = (REAL, GENERATED)
    change: Callable[[Image.Image], Image.Image] | None = None
    crops: bool = False
    grain: float = 0
    quality: int | None = None
    leaky: bool = False

    def test_images(self, images: "ImageSet") -> "ImageSet":
        """Grain asks about photographs alone."""
        return images.select(images.labels == REAL) if self.grain else images

    def crop_for(self, sample: Iterable["Row"]) -> int | None:
        """The side of the crop for images like these: small enough for the typical image of either class."""
        from find_hf.images import peek

        if not self.crops:
            return None
        sides: dict[int, list[int]] = {}
        for row in sample:
            try:
                with peek(row["image"]) as image:
                    sides.setdefault(row["label"], []).append(min(image.size))
            except ImageError:
                continue
        return min([MATCHED_CROP, *map(median_low, sides.values())])

    def apply(self, row: "Row", crop: int | None = None) -> "ImageSource":
        from find_hf.images import add_grain, decode, encode, peek
        from find_hf.model import crop_or_mirror
        from find_hf.scoring import one_large_at_a_time
        from find_hf.seeding import derive_seed

        if row["label"] not in self.classes:
            stored: ImageSource = row["image"]
            return stored
        with peek(row["image"]) as opened, one_large_at_a_time(opened):
            image = decode(opened)
            if crop:
                left, top = max(image.width - crop, 0) // 2, max(image.height - crop, 0) // 2
                image = crop_or_mirror(image, left, top, crop, crop)
            if self.change:
                image = self.change(image)
            if self.grain:
                image = add_grain(image, self.grain, derive_seed(row["id"]))
            image.info = {}  # No metadata may tell the classes apart.
            if self.quality and max(image.size) > _JPEG_SIDE:
                raise ImageError(f"this track makes a JPEG, which cannot have a side over {_JPEG_SIDE:,} pixels")
            if self.quality:
                return encode(image, "JPEG", quality=self.quality, subsampling="4:2:0")
            return encode(image, "PNG", compress_level=1)


def _scale(factor: float, image: Image.Image) -> Image.Image:
    size = (max(round(image.width * factor), 1), max(round(image.height * factor), 1))
    return image.resize(size, Image.Resampling.BICUBIC)


def _shrink(side: int, image: Image.Image) -> Image.Image:
    return _scale(min(side / min(image.size), 1), image)


def _blur(sigma: int, image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(sigma))


def _distort(image: Image.Image) -> Image.Image:
    """The pixels choose the chain, so a copy under another name gets the same one."""
    from find_hf.images import distort

    return distort(image, zlib.crc32(image.tobytes()))


_DEGRADED = [
    *(Track(f"lr{side}", f"Shorter side reduced to {side} px", change=partial(_shrink, side)) for side in (112, 64)),
    *(Track(f"jpeg{quality}", f"JPEG {quality}", quality=quality) for quality in (65, 30)),
    *(Track(f"blur{sigma}", f"Gaussian blur of σ = {sigma}", change=partial(_blur, sigma)) for sigma in (3, 5)),
]
_GRAIN = [
    Track(f"grain{sigma}", f"Photographs alone, with Gaussian grain of σ = {sigma}", classes=(REAL,), grain=sigma)
    for sigma in (5, 10, 20)
]
TRACKS = {
    track.name: track
    for track in [
        Track("raw", "Files as they are, as in the paper. Format and size can give the label away", classes=()),
        Track(
            "matched",
            "The same centre crop and JPEG 96 for both classes. The photographs' earlier compression remains",
            crops=True,
            quality=96,
        ),
        Track(
            "fakes-jpeg96",
            "Generated images alone re-encoded at JPEG 96. Leaky: the encoder gives the label away",
            classes=(GENERATED,),
            quality=96,
            leaky=True,
        ),
        Track("jpeg96", "Both classes at JPEG 96, at their own sizes", quality=96),
        *_DEGRADED,
        Track("resaved", "Scaled by 0.8, then JPEG 80", change=partial(_scale, 0.8), quality=80),
        Track("distorted", "One to three kinds of everyday damage, such as compression or a caption", change=_distort),
        *_GRAIN,
    ]
}
GROUPS = {"degraded": [t.name for t in _DEGRADED], "grain": [t.name for t in _GRAIN], "all": list(TRACKS)}


def get_tracks(names: Sequence[str]) -> list[Track]:
    expanded = dict.fromkeys(member for name in names for member in GROUPS.get(name, [name]))
    if unknown := [name for name in expanded if name not in TRACKS]:
        raise UsageError(f"There is no track {unknown[0]!r}. Choose from: {', '.join([*TRACKS, *GROUPS])}.")
    return [TRACKS[name] for name in expanded]


def get_track(name: str) -> Track:
    if name in GROUPS:
        raise UsageError(f"{name} stands for several tracks. Name a single one here.")
    return get_tracks([name])[0]


def track_order(name: str) -> tuple[int, str]:
    return (list(TRACKS).index(name) if name in TRACKS else len(TRACKS), name)


def track_title(name: str) -> str:
    return f"{name} (leaky)" if name in TRACKS and TRACKS[name].leaky else name
