"""What a file says about its own origin."""

from dataclasses import asdict, dataclass
from typing import Literal

Declared = Literal["generated", "edited", "possibly generated"]
STRENGTH = (None, "possibly generated", "edited", "generated")
# IPTC's terms that involve a trained generator. Renders and a camera's own processing have others.
_SOURCE_TYPES: dict[str, Declared] = {
    "trainedalgorithmicmedia": "generated",
    "compositewithtrainedalgorithmicmedia": "edited",
    "compositesynthetic": "edited",
}


@dataclass(frozen=True)
class Provenance:
    """Attributes:
    declares: `generated`, `edited` for a generative edit, `possibly generated`, or None for Content Credentials that
        say none of these. Credentials that are not intact declare at most `possibly generated`.
    source: Where it says so: `C2PA`, `IPTC`, `AIGC label`, or `generator tag`.
    by: The tool or service that is named, if one is.
    signed: Whether there is a signature. Without one, anyone could have written the declaration.
    signer: Who the signing certificate was issued to. Only if `trusted` has anyone vouched for that name.
    intact: Whether the signature holds and the file is as it was signed. None if that cannot be checked.
    trusted: Whether the certificate is valid and leads to the user's trust list.
    problem: What stands in the way of `intact` or `trusted`.
    """

    declares: Declared | None
    source: str
    by: str | None = None
    signed: bool = False
    signer: str | None = None
    intact: bool | None = None
    trusted: bool = False
    problem: str | None = None

    def to_dict(self) -> dict[str, str | bool | None]:
        return asdict(self)

    def __str__(self) -> str:
        if not self.signed:
            state = [self.problem or "unsigned, so it could be forged"]
        else:
            state = [f"signed by {self.signer}" if self.signer else "signed", *["intact"] * bool(self.intact)]
            state += ["trusted signer"] * self.trusted + ([self.problem] if self.problem else [])
        said = f"declared {self.declares}".replace("edited", "generatively edited") + f" by {self.by}" * bool(self.by)
        return f"{said if self.declares else 'no declaration found'} ({self.source}: {', '.join(state)})"


def declared_by_source_type(value: object) -> Declared | None:
    """The term comes as IPTC's address for it, or bare."""
    return _SOURCE_TYPES.get(str(value).rpartition("/")[2].rpartition(":")[2].lower())
