"""Opening image files: the one place where bytes become pixels."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from PIL import Image

from ..errors import ImageError
from ..model.pixels_find import to_rgb
from .boxes import crop_box
from .formats import DECODERS, HEAD, IsVideo, check_size, format_of, video_format_of, why_no_image
from .inputs import ImageSource, faults_of_the_file, open_bytes, stored_source
from .stripping import STRIPPERS, ZEROS, Stripped, check_metadata

# What a JPEG decoder makes of blocks whose data ends early.
_FILLER = (128, (128, 128, 128), (127, 127, 127, 127))


def open_image(source: ImageSource) -> Image.Image:
    """Decode an image to what a viewer shows, in 8-bit RGB, or raise `ImageError` with the reason."""
    with peek(source) as image:
        return decode(image)


@contextmanager
def peek(source: ImageSource) -> Iterator[Image.Image]:
    """An image with only its header read, for `decode`. Errors raised inside the block pass through unchanged."""
    source = stored_source(source)
    if isinstance(source, Image.Image):
        check_size(*source.size)
        yield source
        return
    with open_bytes(source) as file:
        head = file.read(HEAD)
        if not (format := format_of(head)):
            raise (IsVideo if video_format_of(head) else ImageError)(why_no_image(head))
        try:
            image = _open(file, format)
        except ImageError as refusal:
            image = _open_stripped(file, format, refusal)
        yield image


def decode(image: Image.Image) -> Image.Image:
    """The second half of `open_image`, for an image that `peek` has open."""
    file, format = getattr(image, "fp", None), image.format or ""
    if file is None or file.closed:  # It was decoded before it came here.
        with faults_of_the_file():
            return to_rgb(image)
    crop = crop_of(image)
    try:
        pixels = pixels_of(image, crop)
    except ImageError as refusal:
        return pixels_of(_open_stripped(file, format, refusal), crop)
    if format == "JPEG" and not file.closed and _may_be_filled_in(image, file):
        _stripped(file, format)  # Raises if pixels are missing.
    return pixels


def _may_be_filled_in(jpeg: Image.Image, file: IO[bytes]) -> bool:
    """Whether it looks cut off and then given an end marker or padded, which the decoder does not report."""
    file.seek(-len(ZEROS), io.SEEK_END)
    return file.read() == ZEROS or jpeg.getpixel((-1, -1)) in _FILLER


def _open(file: IO[bytes], format: str) -> Image.Image:
    with faults_of_the_file(f"read the {format} header"):
        check_metadata(file, format)
        file.seek(0)
        image = DECODERS[format].open(file)
    check_size(*image.size)
    return image


def _open_stripped(file: IO[bytes], format: str, refusal: ImageError) -> Image.Image:
    """Raises `refusal` again if the metadata was not its cause."""
    if format not in STRIPPERS or _is_certain(refusal) or not (stripped := _stripped(file, format)):
        raise refusal
    data, exif = stripped
    image = _open(io.BytesIO(data), format)
    if exif:
        image.info["exif"] = exif
    return image


def _stripped(file: IO[bytes], format: str) -> Stripped | None:
    try:
        with faults_of_the_file():
            return STRIPPERS[format](_whole(file))
    except ImageError as error:
        if _is_certain(error):
            raise
        return None


def _is_certain(refusal: ImageError) -> bool:
    """Whether we found the cause ourselves, and do not merely pass on a decoder's complaint."""
    return refusal.__cause__ is None


def crop_of(image: Any) -> tuple[int, int, int, int] | None:
    return crop_box(_whole(image.fp), *image.size) if image.format == "AVIF" else None


def pixels_of(image: Image.Image, crop: tuple[int, int, int, int] | None = None) -> Image.Image:
    with faults_of_the_file(f"decode the {image.format} data"):
        if crop:  # Not `crop`, which applies Pillow's limit on pixels.
            image = image.resize((crop[2] - crop[0], crop[3] - crop[1]), Image.Resampling.NEAREST, crop)
        return to_rgb(image)


def _whole(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def encode(image: Image.Image, format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()
