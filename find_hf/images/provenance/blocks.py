"""Taking the blocks of metadata out of an image file, without reading its pixels.

Pillow's are used only for the rarer formats: it drops or refuses those of a file with a large or damaged one.
"""

import io
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

from PIL import ExifTags, Image

from ..chunks import APP1, APP11, COMMENT, jpeg_header, png_chunks, webp_chunks

# A larger block is cut off here, and so is what a compressed one expands to.
MAX_BLOCK = 8 * 2**20
# Of a PNG's texts, no further one is read after this many bytes.
MAX_TOTAL = 2 * MAX_BLOCK
_MANIFEST = b"jumdc2pa"  # How the box that holds Content Credentials describes itself.
_MANIFEST_BOX = b"uuid" + bytes.fromhex("d8fec3d61b0e483c92975828877ec481")
_XMP_BOX = b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_XMP_KEY, _XMP_IN_JPEG = "XML:com.adobe.xmp", b"http://ns.adobe.com/xap/1.0/\0"
# As ImageMagick writes them.
_RAW_PROFILES = {"Raw profile type xmp": "xmp", "Raw profile type exif": "exif"}
EXIF_TEXTS = ("Software", "ProcessingSoftware", "Make", "Model", "ImageDescription", "Artist")


@dataclass
class Blocks:
    """`texts` are PNG's, by keyword, TIFF's, and JPEG's comment. `has_manifest` spares most files the C2PA library."""

    texts: dict[str, bytes] = field(default_factory=dict)
    xmp: bytes = b""
    exif: bytes = b""
    has_manifest: bool = False


def blocks_of_file(file: IO[bytes], image: Image.Image) -> Blocks:
    """Of a damaged file, those before the damage."""
    head, found = file.read(12), Blocks()
    if head.startswith(b"\x89PNG"):
        _png(file, found)
    elif head.startswith(b"\xff\xd8"):
        _jpeg(file, found)
    elif head[8:] == b"WEBP":
        _webp(file, found)
    else:
        found = blocks_of_image(image)
        found.has_manifest = _mentions_manifest(file)
    return found


def blocks_of_image(image: Image.Image) -> Blocks:
    """What Pillow kept, which does not include Content Credentials."""
    tiff = getattr(image, "tag_v2", {})
    kept = {name: tiff.get(ExifTags.Base[name]) for name in EXIF_TEXTS} | {"xmp": tiff.get(ExifTags.Base.XMLPacket)}
    texts = {
        str(key): (value if isinstance(value, bytes) else value.encode(errors="replace"))[:MAX_BLOCK]
        for key, value in [*kept.items(), *image.info.items()]
        if isinstance(value, str | bytes)
    }
    xmp, exif = texts.pop("xmp", b""), texts.pop("exif", b"")
    return Blocks(texts, texts.pop(_XMP_KEY, xmp), exif)


def blocks_of_video(file: IO[bytes], tags: dict[str, str]) -> Blocks:
    """An MP4 or MOV file has XMP and Content Credentials in boxes of their own, which are found without reading on."""
    found = Blocks({key: text.encode(errors="replace")[:MAX_BLOCK] for key, text in tags.items()})
    start, end = 0, file.seek(0, io.SEEK_END)
    while start < end:
        file.seek(start)
        head = file.read(24)
        size = int.from_bytes(head[8:16] if head[:4] == b"\0\0\0\1" else head[:4])
        if size < 8:
            break
        found.has_manifest |= head[4:] == _MANIFEST_BOX
        if head[4:] == _XMP_BOX:
            found.xmp = file.read(min(max(size - len(head), 0), MAX_BLOCK))
        start += size
    return found


def _mentions_manifest(file: IO[bytes]) -> bool:
    end = b""
    while part := file.read(2**20):
        if _MANIFEST in end + part:
            return True
        end = part[-len(_MANIFEST) :]
    return False


def _png(file: IO[bytes], found: Blocks) -> None:
    room = MAX_TOTAL
    for chunk in png_chunks(file):
        found.has_manifest |= chunk.kind == b"caBX"
        if chunk.kind == b"eXIf":
            found.exif = chunk.read(file, MAX_BLOCK)
        elif chunk.kind in (b"tEXt", b"zTXt", b"iTXt", b"comf") and room > 0:  # ComfyUI's animations use the last.
            keyword, _, text = chunk.read(file, MAX_BLOCK).partition(b"\0")
            try:
                text = _png_text(chunk.kind, text)
            except zlib.error:
                room -= min(1032 * len(text), MAX_BLOCK)  # As far as it can have expanded before it failed.
            else:
                room -= len(keyword) + len(text)
                _keep(found, keyword.decode("latin-1"), text)


def _keep(found: Blocks, keyword: str, text: bytes) -> None:
    if keyword == _XMP_KEY:
        found.xmp = text
    elif profile := _RAW_PROFILES.get(keyword):
        with suppress(ValueError):
            setattr(found, profile, bytes.fromhex(text.split(b"\n", 3)[-1].decode()))  # After its name and length.
    else:
        found.texts[keyword] = text


def _png_text(kind: bytes, text: bytes) -> bytes:
    is_compressed = kind == b"zTXt" or (kind == b"iTXt" and text[:1] == b"\1")
    if kind == b"zTXt":
        text = text[1:]
    elif kind == b"iTXt":
        text = text[2:].split(b"\0", 2)[-1]  # After a language and a translated keyword.
    return zlib.decompressobj().decompress(text, MAX_BLOCK) if is_compressed else text


def _jpeg(file: IO[bytes], found: Blocks) -> None:
    for chunk in jpeg_header(file):
        body = chunk.read(file, MAX_BLOCK)
        found.has_manifest |= chunk.kind == APP11 and _MANIFEST in body
        if chunk.kind == APP1 and body.startswith(b"Exif"):
            found.exif = found.exif or body
        elif chunk.kind == APP1 and body.startswith(_XMP_IN_JPEG):
            found.xmp = found.xmp or body.removeprefix(_XMP_IN_JPEG)
        elif chunk.kind == COMMENT:
            found.texts.setdefault("comment", body)


def _webp(file: IO[bytes], found: Blocks) -> None:
    for chunk in webp_chunks(file):
        found.has_manifest |= chunk.kind == b"C2PA"
        if chunk.kind == b"EXIF":
            found.exif = chunk.read(file, MAX_BLOCK)
        elif chunk.kind == b"XMP ":
            found.xmp = chunk.read(file, MAX_BLOCK)
