"""Whom the service lets in."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping

from .settings import Settings

_AUTHORITY = r"(\[[0-9a-f:.]+\]|[\w.-]+)(:\d+)?"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def is_foreign(headers: Mapping[str, str], settings: Settings) -> bool:
    """Whether a web page sent it here: from another origin, or under a name of its own that it points at loopback."""
    named = settings.hosts.lower().replace(",", " ").split()
    host = re.fullmatch(_AUTHORITY, headers.get("host", "").lower())
    if not host or not (is_loopback(host[1]) or host[1] in named):
        return True
    if "origin" not in headers:
        return False
    origin = re.fullmatch(f"https?://{_AUTHORITY}", headers["origin"].lower())
    return not origin or not (origin[1] in named or (is_loopback(origin[1]) and origin[2] == host[2]))


def has_token(headers: Mapping[str, str], token: str) -> bool:
    """Hashes are compared, so that the time taken does not tell the token's length either."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    digests = (hashlib.sha256(text).digest() for text in (given.strip().encode("latin-1"), token.encode()))
    return hmac.compare_digest(*digests) and scheme.lower() == "bearer"
