"""The formats that are read: how each is recognised, and the decoder that opens it.

Decoders are called directly. `Image.open` would apply Pillow's limit on pixels, which is lower than ours, belongs to
the program that imports us, and would refuse a 200-megapixel phone photograph.
"""

import io
import os
import re
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import pillow_heif
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    IcoImagePlugin,
    Image,
    ImageFile,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from ..errors import ImageError

MAX_PIXELS = 256_000_000
MAX_SIDE = 1_000_000
# How many of a file's first bytes tell its kind. A tar archive needs the most.
HEAD = 512

pillow_heif.register_heif_opener()


class IsVideo(ImageError):
    pass


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width} x {height} pixels is above the limit of {MAX_PIXELS // 10**6} megapixels")
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE:
        raise ImageError(f"{width} x {height} pixels: each side must have from 1 to {MAX_SIDE:,} pixels")


class _Tiff(TiffImagePlugin.TiffImageFile):
    _COLOURS = {0: "greyscale", 1: "greyscale", 2: "RGB", 3: "palette", 5: "CMYK", 6: "YCbCr", 8: "Lab", 9: "Lab"}

    def _setup(self) -> None:
        tags, tag = self.tag_v2, ExifTags.Base
        if tags.get(tag.NewSubfileType, 0) & 1 and not self.tell():
            raise ImageError("only a preview can be read, as in camera raw files; export the picture first")
        if (compression := tags.get(tag.Compression, 1)) not in TiffImagePlugin.COMPRESSION_INFO:
            raise ImageError(f"TIFF compression number {compression} is not supported")
        try:
            super()._setup()
        except SyntaxError as error:
            if "pixel mode" not in str(error):
                raise
            bits, channels = tags.get(tag.BitsPerSample, (1,))[0], tags.get(tag.SamplesPerPixel, 1)
            colours = self._COLOURS.get(tags.get(tag.PhotometricInterpretation, 0), "raw sensor")
            raise ImageError(
                f"a {bits}-bit {colours} TIFF with {channels} channels is not supported; save it as 8-bit RGB"
            ) from error

    def load_prepare(self) -> None:
        if self._im is None:
            self.im = Image.new(self.mode, self._tile_size).im
        super().load_prepare()

    def load_end(self) -> None:
        """Pillow would parse all of the metadata here. The orientation is left to `to_rgb`."""
        exif = Image.Exif()
        if (orientation := self.tag_v2.get(ExifTags.Base.Orientation, 1)) in range(1, 9):
            exif[ExifTags.Base.Orientation] = int(orientation)
        self._size, self._exif, self.info["exif"] = self.im.size, None, exif.tobytes()


class _ShortFirstRead(io.BytesIO):
    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(16 if self.tell() == 0 and size == 30 else size)


def _webp(file: IO[bytes]) -> ImageFile.ImageFile:
    """Pillow's plugin applies its limit only if the first read reaches the size, which is checked here instead."""
    data = file.read()
    if size := WebPImagePlugin._get_size(data):
        check_size(*size)
    return WebPImagePlugin.WebPImageFile(_ShortFirstRead(data))


class _JpegXl(ImageFile.ImageFile):
    format = "JXL"

    def _open(self) -> None:
        try:
            import pylibjxl
        except ImportError:
            raise ImageError(
                "JPEG XL needs the package pylibjxl, which is missing here; install it, or convert the file to PNG"
            ) from None
        assert self.fp
        self._data, self._decode = self.fp.read(), pylibjxl.decode
        header = pylibjxl.probe(self._data)
        self._size = header["width"], header["height"]
        self._mode = ("L" if header["color_channels"] == 1 else "RGB") + "A" * header["has_alpha"]

    def load(self) -> Any:
        if self._im is None:
            self.im = Image.fromarray(self._decode(self._data)).im
        return Image.Image.load(self)


class Format(NamedTuple):
    signature: bytes
    suffixes: str
    open: Callable[[IO[bytes]], ImageFile.ImageFile]


# Raster formats only: for EPS, Pillow would hand the file to Ghostscript.
DECODERS = {
    "JPEG": Format(rb"\xff\xd8\xff", ".jpg .jpeg .jpe .jfif .mpo", JpegImagePlugin.JpegImageFile),
    "PNG": Format(rb"\x89PNG\r\n\x1a\n", ".png .apng", PngImagePlugin.PngImageFile),
    "WEBP": Format(rb"RIFF....WEBP", ".webp", _webp),
    "TIFF": Format(rb"II[*+]\0|MM\0[*+]", ".tif .tiff", _Tiff),
    "BMP": Format(rb"BM.{12}[\x0c-\x7c]\0\0\0", ".bmp", BmpImagePlugin.BmpImageFile),
    "GIF": Format(rb"GIF8[79]a", ".gif", GifImagePlugin.GifImageFile),
    "AVIF": Format(rb"....ftyp(m[is]f1(....){1,8}?)?avi[fs]", ".avif .avifs", AvifImagePlugin.AvifImageFile),
    "HEIF": Format(
        rb"....ftyp(he[iv][cxms]|m[is]f1)",
        ".heic .heics .heif .heifs .hif",
        lambda file: pillow_heif.HeifImageFile(io.BytesIO(file.read())),  # It would hide a failed read's cause.
    ),
    "JPEG2000": Format(
        rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ", ".jp2 .j2k .jpc .jpf .jpx .j2c", Jpeg2KImagePlugin.Jpeg2KImageFile
    ),
    "PPM": Format(rb"P[1-6f]\s+(#|\d+\s+\d)", ".pbm .pgm .ppm .pnm .pfm", PpmImagePlugin.PpmImageFile),
    "ICO": Format(rb"\0\0\x01\0[^\0]\0...[\0\xff][\0\x01]\0", ".ico", IcoImagePlugin.IcoImageFile),
    "JXL": Format(rb"\xff\x0a|\0\0\0\x0cJXL ", ".jxl", _JpegXl),
}
FORMATS = tuple(DECODERS)
_SUFFIXES = {suffix for format in DECODERS.values() for suffix in format.suffixes.split()}
# By FFmpeg's name for the container. Early QuickTime files have no `ftyp`.
_VIDEOS = {
    "mov": rb"....ftyp(?!crx |[MF]4[ABP] )|\0...(moov|wide|free|skip)|....mdat",
    "matroska": rb"\x1a\x45\xdf\xa3",
}
_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".webm", ".mkv")
_SOUND_SUFFIXES = (".m4a", ".m4b", ".m4r", ".mka", ".weba")
# What else turns up under an image's name.
_OTHERS = {
    rb"version https://git-lfs": "a Git LFS pointer, whose file `git lfs pull` fetches",
    rb"%PDF": "a PDF document",
    rb"%!PS": "PostScript",
    rb"8BPS": "a Photoshop document",
    rb"....ftypcrx |FUJIFILMCCD|IIR[OS]|IIU\0": "a camera raw file",
    rb"....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI ": "video or sound",
    rb"(?i:\s*<(!doctype )?html)": "a web page",
    rb".*<svg": "an SVG drawing",
}


def format_of(head: bytes) -> str | None:
    return next((name for name, format in DECODERS.items() if re.match(format.signature, head, re.DOTALL)), None)


def has_image_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _SUFFIXES


def video_format_of(head: bytes) -> str | None:
    return next((name for name, signature in _VIDEOS.items() if re.match(signature, head, re.DOTALL)), None)


def is_wanted(name: str, head: bytes = b"", videos: bool = False) -> bool:
    """Whether the extension or the content is an image's or, with `videos`, a video's."""
    if has_image_suffix(name) or (videos and name.lower().endswith(_VIDEO_SUFFIXES)):
        return True
    return bool(format_of(head) or (videos and video_format_of(head) and not name.lower().endswith(_SOUND_SUFFIXES)))


def why_no_image(head: bytes) -> str:
    if not head:
        return "the file is empty"
    kind = next((kind for signature, kind in _OTHERS.items() if re.match(signature, head, re.DOTALL)), None)
    return "not an image in a supported format" + (f": it is {kind}" if kind else "")
