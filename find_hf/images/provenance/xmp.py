"""The properties in an XMP packet."""

from collections import defaultdict
from contextlib import suppress
from itertools import count
from xml.parsers import expat

MAX_ELEMENTS = 100_000


def properties(xmp: bytes) -> dict[str, str]:
    """The image's own properties by name, without their prefix. Of a damaged packet, those before the damage.

    What is nested deeper describes something else, such as a file that was once placed in this one.
    """
    found: dict[str, list[str]] = defaultdict(list)
    path: list[str] = []  # The open elements, apart from the syntax of RDF.
    elements = count(1)

    def start(tag: str, attributes: dict[str, str]) -> None:
        if next(elements) > MAX_ELEMENTS:
            stop()
        if not _is_syntax(tag):
            path.append(_local(tag))
        if not path:
            found.update({_local(name): [value] for name, value in attributes.items() if not name.startswith("xmlns")})
        text(attributes.get("rdf:resource", ""))

    def text(value: str) -> None:
        if len(path) == 1:
            found[path[0]].append(value)

    def stop(*_: object) -> None:
        raise expat.ExpatError

    parser = expat.ParserCreate()
    # XMP declares no entities or default attributes, and both can expand without limit.
    parser.buffer_text, parser.EntityDeclHandler, parser.AttlistDeclHandler = True, stop, stop
    parser.StartElementHandler, parser.CharacterDataHandler = start, text
    parser.EndElementHandler = lambda tag: _is_syntax(tag) or path.pop()
    with suppress(expat.ExpatError):
        # As text, so that the encoding that a packet names, which the parser may not know, does not count.
        parser.Parse(xmp.lstrip(b"\0 \r\n").decode(errors="replace"), True)
    return {name: "".join(parts).strip() for name, parts in found.items()}


def _is_syntax(tag: str) -> bool:
    return tag.startswith(("rdf:", "x:"))


def _local(name: str) -> str:
    return name.rpartition(":")[2]
