"""A second try for a file that its decoder refused: the same compressed pixels, without the metadata around them."""

import io
import random
import re
import struct
from collections.abc import Callable
from itertools import chain, pairwise, product
from typing import IO

from PIL.JpegImagePlugin import JpegImageFile

from ..errors import ImageError
from .boxes import meta_boxes
from .chunks import APP1, END, Chunk, jpeg_chunks, jpeg_header, png_chunks, webp_chunks
from .formats import check_size

# The new file, and the old one's EXIF, which may still say which way is up.
Stripped = tuple[bytes, bytes | None]

_LACKS_PIXELS = "the file is truncated: part of the picture is missing"
# How an unfinished download may end. In a JPEG, zeros decode without complaint.
ZEROS = bytes(64)
_END = b"\xff\xd9"
_MAX_COSTLY_CHUNKS = 32
_INFLATED = (b"zTXt", b"iTXt", b"iCCP")
# Compressed data that means nothing, with every restart marker so that a decoder that waits for one reads on.
_NOISE = b"".join(random.Random(n).randbytes(64).replace(b"\xff", b"") + bytes([255, 0xD0 + n % 8]) for n in range(9))
# The tags that say where a TIFF's pixels are and what they mean.
_TIFF_TAGS = {*range(254, 260), 262, 266, 273, 274, 277, 278, 279, 284, 292, 293, 317, 320, *range(322, 326), 338, 339}
_TIFF_TAGS |= {347, *range(512, 522), *range(529, 533)}


def check_metadata(file: IO[bytes], format: str) -> None:
    """Raises on what would stall Pillow. It inflates up to 1 MiB for each of a PNG's compressed chunks, however many
    there are, and it joins a JPEG's EXIF chunks in quadratic time."""
    costly = 0
    if format == "PNG":
        costly = sum(chunk.kind in _INFLATED for chunk in png_chunks(file))
    elif format == "JPEG":
        costly = sum(chunk.kind == APP1 and chunk.read(file, 4) == b"Exif" for chunk in jpeg_header(file))
    elif format == "ICO":  # It may hold PNGs.
        file.seek(0)
        costly = sum(map(file.read().count, _INFLATED))
    if costly > _MAX_COSTLY_CHUNKS:
        raise ValueError(f"it has {costly:,} blocks of metadata")


def _jpeg(data: bytes) -> Stripped:
    """Also ends the file properly. A decoder fills in what is missing before an end marker, so that is ruled out."""
    kept, exif, at, to_come = [data[:2]], None, 2, None
    end_of_file = Chunk(b"", len(data), len(data), 0, len(data))
    for chunk, following in pairwise(chain(jpeg_chunks(io.BytesIO(data)), [end_of_file])):
        if to_come == set() or chunk.kind == END:
            break
        kind, body, at = ord(chunk.kind), data[chunk.body : chunk.end], chunk.end
        if kind in (0xC3, 0xC9, 0xCA, 0xCB):
            raise ValueError("lossless and arithmetic coding cannot be checked in this way")
        if at > len(data):
            raise ImageError(_LACKS_PIXELS)
        if kind in (0xC0, 0xC1, 0xC2):  # The frame: each component has 64 coefficients.
            check_size(int.from_bytes(body[3:5]), int.from_bytes(body[1:3]))
            to_come, progressive = set(product(body[6::3], range(64))), kind == 0xC2
        elif kind == 0xDA and to_come:  # A scan: it brings some coefficients, or only their upper bits.
            first, last, bits = body[-3:] if progressive else (0, 63, 0)
            to_come -= set() if bits & 15 else set(product(body[1:-3:2], range(first, last + 1)))
            at = following.start
        elif kind == 0xE1 and body.startswith(b"Exif"):
            exif = exif or body
        if kind < 0xE0 or (body.startswith((b"JFIF", b"Adobe")) and len(body) >= 12):  # These two name the colours.
            kept.append(data[chunk.start : at])
    else:
        if to_come or to_come is None:
            raise ImageError(_LACKS_PIXELS)
    whole = b"".join(kept)
    if at == len(data) and whole.endswith(ZEROS):
        whole = whole.rstrip(b"\0")
        whole += b"\0" * whole.endswith(b"\xff")
    whole = whole.rstrip(b"\xff")
    # If every pixel is there, nothing that follows can change one.
    if JpegImageFile(io.BytesIO(whole + _END)).tobytes() != JpegImageFile(io.BytesIO(whole + _NOISE + _END)).tobytes():
        raise ImageError(_LACKS_PIXELS)
    return whole + _END, exif


def _png(data: bytes) -> Stripped:
    kept, exif = [data[:8]], None
    for kind, start, body, size, end in png_chunks(io.BytesIO(data)):
        if kind in (b"IHDR", b"PLTE", b"tRNS", b"IDAT"):
            kept.append(data[start:end])
        elif kind == b"eXIf":
            exif = data[body : body + size]
    return b"".join(kept), exif


def _webp(data: bytes) -> Stripped:
    kept, exif = bytearray(b"WEBP"), None
    for kind, start, body, size, end in webp_chunks(io.BytesIO(data)):
        if kind in (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ANIM", b"ANMF"):
            if body + size > len(data):
                raise ImageError(_LACKS_PIXELS)
            kept += data[start:end].ljust(end - start, b"\0")
        elif kind == b"EXIF":
            exif = data[body : body + size]
    if kept[4:8] == b"VP8X":
        kept[12] &= 0x12  # Of the features that it announces, alpha and animation remain.
    return b"RIFF" + struct.pack("<I", len(kept)) + kept, exif


def _tiff(data: bytes) -> Stripped:
    """Rewrites the first directory where it stands, so that no offset changes."""
    order, big = "<" if data[:1] == b"I" else ">", 0x2B in data[2:4]
    count, size = struct.Struct(order + ("Q" if big else "H")), 20 if big else 12
    (at,) = struct.unpack_from(order + ("8xQ" if big else "4xI"), data)
    start = at + count.size
    places = range(start, min(start + size * count.unpack_from(data, at)[0], len(data)), size)
    kept = [data[at : at + size] for at in places if struct.unpack_from(order + "H", data, at)[0] in _TIFF_TAGS]
    directory = count.pack(len(kept)) + b"".join(kept) + bytes(size // 2 - 2)
    return data[:at] + directory + data[at + len(directory) :], None


def _heif(data: bytes) -> Stripped:
    """Gives the EXIF and XMP items a type that no decoder knows. These formats keep the orientation elsewhere."""
    copy = bytearray(data)
    items = meta_boxes(copy)[b"iinf"]
    items[:] = re.sub(b"Exif|mime", b"skip", items)
    return bytes(copy), None


STRIPPERS: dict[str, Callable[[bytes], Stripped]] = {
    "JPEG": _jpeg,
    "PNG": _png,
    "WEBP": _webp,
    "TIFF": _tiff,
    "AVIF": _heif,
    "HEIF": _heif,
}
