"""The texts in a file's metadata by name, wherever they are stored."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

from .blocks import EXIF_TEXTS, Blocks
from .xmp import properties

# XMP's other properties, such as `source`, do not mean what a PNG text of the same name does.
_FROM_XMP = ("description", "AIGC", "UserComment", "CreatorTool", "Software", "Make", "Model", "DigImageGUID")
# A camera's own EXIF directory is slow to parse and often damaged, so it is read only if it may hold a record.
_RECORD = re.compile(rb'Steps: |Postprocess |OpenAI Labs|\{\s*"[\w ]{1,40}"\s*:')
_SAME_AS = {"imagedescription": "description"}


class Fields:
    """Names are in lower case. PNG, EXIF and XMP can each give a text under one name."""

    def __init__(self, blocks: Blocks) -> None:
        self.xmp = properties(blocks.xmp)
        self._texts: dict[str, list[str]] = defaultdict(list)
        for name, text in (
            *((name, text.decode(errors="replace")) for name, text in blocks.texts.items()),
            *_exif_texts(blocks.exif),
            *((name, self.xmp.get(name, "")) for name in _FROM_XMP),
        ):
            if text := text.strip("\0 \t\r\n"):
                name = name.lower().removeprefix("exif:")  # ImageMagick copies EXIF to PNG texts under such names.
                self._texts[_SAME_AS.get(name, name)].append(text)

    def texts(self, *names: str) -> list[str]:
        return [text for name in names for text in self._texts.get(name, [])]

    def records(self, *names: str) -> list[dict[str, Any]]:
        """Those of the texts that are JSON objects."""
        return [record for text in self.texts(*names) if (record := as_record(text))]


def as_record(value: object) -> dict[str, Any]:
    """A JSON object, parsed or not. Anything else gives an empty one."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.JSONDecoder(strict=False).raw_decode(value.lstrip())[0]
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    """A JSON string or number. A list or an object, which could be nested too deeply to print, gives an empty text."""
    return "" if isinstance(value, list | dict | None) else str(value)


def _exif_texts(data: bytes) -> Iterator[tuple[str, str]]:
    exif = Image.Exif()
    with suppress(Exception):  # Pillow raises anything from SyntaxError to struct.error on damaged EXIF.
        exif.load(data)
        # ComfyUI's WebP files hold its graphs in the tags from Model down. Fooocus's comment is in this directory.
        for tag in {*(ExifTags.Base[name] for name in (*EXIF_TEXTS, "UserComment")), 0x10D} & {*exif}:
            text = _text(exif[tag])
            named = re.match(r"(?i)(prompt|workflow):\s*(?=\{)", text)
            yield (named[1], text[named.end() :]) if named else (ExifTags.TAGS[tag], text)
        if _RECORD.search(data.replace(b"\0", b"")):
            yield "UserComment", _text(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment))


def _text(value: object) -> str:
    """Only ASCII is looked for, so text in UTF-16 just loses its zeros."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value if isinstance(value, str) else ""
    return re.sub("^(UNICODE|ASCII)", "", text.replace("\0", ""))
