"""Unsigned declarations: IPTC's digital source type, China's AIGC label, and the tags that generators write.

Each is looked for in the field where its writer puts it, and in its writer's form, so that a caption is not one.
"""

import re
from collections.abc import Iterator

from .blocks import Blocks
from .declaration import Declared, Provenance, declared_by_source_type
from .fields import Fields, as_record, as_text
from .generators import recorded_runs
from .names import generator_named, name_of

_TAG = "generator tag"
_SOFTWARE = ("software", "creatortool", "processingsoftware", "make", "source")
_AIGC_LABELS: dict[str, Declared] = {"1": "generated", "2": "possibly generated", "3": "possibly generated"}
# The standard's code for a service, around a company's registration number. Other producers can be people.
_COMPANY_CODE = r"\d\d1\d91\d{6}(?=\d*[A-Z])[0-9A-Z]{15}"


def read_tags(blocks: Blocks, credentials: Provenance | None) -> list[Provenance]:
    """With the credentials. A generator's name does not tell how it was used, so it counts only where it is alone."""
    fields = Fields(blocks)
    found = [*filter(None, [credentials]), *_iptc(fields.xmp), *_aigc(fields)]
    software = next(filter(None, map(generator_named, fields.texts(*_SOFTWARE))), None)
    if run := next(recorded_runs(fields, software), None):
        found += [Provenance(run[0], _TAG, run[1])] if run[0] else []
    elif software and not any(one.declares for one in found):
        names_camera = fields.texts("model") and not all(map(generator_named, fields.texts("make")))
        found.append(Provenance("edited" if names_camera else "generated", _TAG, software))
    return found


def _iptc(xmp: dict[str, str]) -> Iterator[Provenance]:
    for key in ("DigitalSourceType", "DigitalSourceFileType"):
        if declares := declared_by_source_type(xmp.get(key)):
            credit = re.fullmatch(r"(?:Made|Edited) with (\w+ AI)", xmp.get("Credit", ""))  # Others name people.
            yield Provenance(
                declares, "IPTC", generator_named(xmp.get("AISystemUsed", "")) or name_of(credit and credit[1])
            )
    if xmp.get("provenance", "").startswith("http"):
        yield Provenance(None, "C2PA", problem="the credentials are kept on a server, and were not fetched")


def _aigc(fields: Fields) -> Iterator[Provenance]:
    """GB 45438-2025. Its labels 2 and 3 say that the content may be, or is suspected to be, generated."""
    labels = fields.records("aigc")
    for label in (*labels, *(as_record(one.get("AIGC")) for one in labels + fields.records("usercomment", "comment"))):
        if label.get("AIGC") is not False and (declares := _AIGC_LABELS.get(as_text(label.get("Label")).strip())):
            producer = as_text(label.get("ContentProducer"))
            by = producer if re.fullmatch(_COMPANY_CODE, producer) else generator_named(producer)
            yield Provenance(declares, "AIGC label", by)
