"""Reading all that one file declares, and choosing what to report."""

import os
import re
import ssl
from pathlib import Path
from typing import IO

from PIL import Image

from ...errors import UsageError
from ..inputs import Stored, open_bytes
from .blocks import Blocks, blocks_of_file, blocks_of_image, blocks_of_video
from .credentials import create_context, read_credentials
from .declaration import STRENGTH, Provenance
from .tags import read_tags


class ProvenanceReader:
    """`trust_list` is a PEM file with the certificates of the authorities whose signers are trusted."""

    def __init__(self, trust_list: str | os.PathLike[str] | None = None) -> None:
        self.trust_anchors = "" if trust_list is None else _certificates(Path(trust_list))

    def read(self, source: Stored, image: Image.Image) -> Provenance | None:
        """The strongest declaration, and of equal ones the signed. `image` is `source` as `peek` opened it."""
        if isinstance(source, Image.Image):  # Only its file, if it has one, still holds the Content Credentials.
            if not os.path.isfile(path := os.fsdecode(getattr(source, "filename", ""))):
                return _strongest(read_tags(blocks_of_image(source), None))
            source = path
        with open_bytes(source) as file:
            return self._declared(file, blocks_of_file(file, image))

    def read_video(self, file: IO[bytes], tags: dict[str, str]) -> Provenance | None:
        return self._declared(file, blocks_of_video(file, tags))

    def _declared(self, file: IO[bytes], blocks: Blocks) -> Provenance | None:
        credentials = read_credentials(file, self.trust_anchors) if blocks.has_manifest else None
        return _strongest(read_tags(blocks, credentials))


def _strongest(found: list[Provenance]) -> Provenance | None:
    return max(found, key=lambda one: (STRENGTH.index(one.declares), one.signed, bool(one.by)), default=None)


def _certificates(path: Path) -> str:
    """Without the comments around them."""
    from c2pa import C2paError

    try:
        text = path.read_text(encoding="ascii", errors="replace")
        pem = "\n".join(re.findall(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----", text)) + "\n"
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
        create_context(pem).close()
    except (ssl.SSLError, TypeError, C2paError):
        raise UsageError(f"The trust list {path} must hold whole certificates in PEM form, saved as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read the trust list {path}: {error.strerror}.") from error
    return pem
