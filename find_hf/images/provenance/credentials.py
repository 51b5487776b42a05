"""C2PA Content Credentials: a signed record of how a file was made, with those of the files that it was made from."""

import json
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import IO, Any

from .declaration import STRENGTH, Declared, Provenance, declared_by_source_type
from .names import name_of

# The library goes to the network unless told not to, and its check of identities ignores the list of allowed hosts.
_OFFLINE = {
    "verify": {"remote_manifest_fetch": False, "ocsp_fetch": False},
    "core": {"allowed_network_hosts": [], "decode_identity_assertions": False},
}
# What a signer's certificate may be meant for: C2PA claims, Microsoft's C2PA claims, documents, email.
_PURPOSES = ("1.3.6.1.4.1.62558.2.1", "1.3.6.1.4.1.311.76.59.1.9", "1.3.6.1.5.5.7.3.36", "1.3.6.1.5.5.7.3.4")
# Patterns for the library's codes of failure. The first that matches is the one reported.
_BROKEN = {
    r"claimSignature\.(mismatch|missing)": "the signature does not match",
    r"assertion\.\w+Hash\.mismatch": "the file was altered after signing",
    r"(assertion|ingredient|hashedURI|claim)\..*(mismatch|missing)$": "the credentials were altered after signing",
}
_DOUBTS = {
    r"signingCredential\..*revoked": "the certificate was revoked",
    r"signingCredential\.expired|claimSignature\.outsideValidity": "the certificate has expired",
    r"signingCredential\.untrusted": "the signer is unknown",
    r"signingCredential\.": "the certificate is not valid for this use",
    r".": "the credentials do not follow the standard",
}
# How Microsoft's first services said it, in place of a source type.
_DESCRIPTIONS = ("Generated with AI", "AI Generated Image")

Claim = tuple[Declared | None, str | None]


def create_context(trust_anchors: str) -> Any:
    import c2pa

    trust = {"trust_config": "\n".join(_PURPOSES)} | ({"trust_anchors": trust_anchors} if trust_anchors else {})
    return c2pa.Context.from_dict({**_OFFLINE, "trust": trust})


def read_credentials(file: IO[bytes], trust_anchors: str) -> Provenance | None:
    import c2pa

    file.seek(0)
    try:
        with create_context(trust_anchors) as context:
            if (reader := c2pa.Reader.try_create(None, file, context=context)) is None:
                return None
            with reader:
                return summarise(json.loads(reader.json()))
    except (c2pa.C2paError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Provenance(None, "C2PA", problem="the credentials are damaged, or in a form that cannot be read")


def summarise(store: dict[str, Any]) -> Provenance:
    """The library's own verdict is `Invalid` for altered content and for an expired certificate alike."""
    active, results = store["manifests"][store["active_manifest"]], store["validation_results"]
    failed, passed = (_codes(results["activeManifest"], kind) for kind in ("failure", "success"))
    deeper = [
        code for part in results.get("ingredientDeltas", []) for code in _codes(part["validationDeltas"], "failure")
    ]
    broken = _first(_BROKEN, failed + [code for code in deeper if code.endswith("mismatch")])
    is_checked = "claimSignature.validated" in passed and any(code.endswith("Hash.match") for code in passed)
    declares, by = _claim(dict(store["manifests"]), store["active_manifest"])
    signature = active.get("signature_info", {})
    return Provenance(
        declares if is_checked and not broken else declares and "possibly generated",  # It may be another file's.
        "C2PA",
        by,
        signed=True,
        signer=name_of(signature.get("issuer") or signature.get("common_name")),
        intact=False if broken else is_checked or None,
        trusted={"signingCredential.trusted", "claimSignature.validated"} <= {*passed}
        and not any(code.startswith(("signingCredential", "claimSignature")) for code in failed),
        problem=broken or _first(_DOUBTS, failed),
    )


def _claim(unread: dict[str, Any], label: str | None) -> Claim:
    """The strongest declaration in a manifest or behind it, and the tool that it names. Each is read once."""
    if (manifest := unread.pop(label or "", None)) is None:
        return None, None
    tool = name_of(next(iter(manifest.get("claim_generator_info") or []), None) or manifest.get("claim_generator"))
    actions = list(_actions(manifest))
    claims: list[Claim] = [(None, tool)]
    claims += [(_declared_by(action), name_of(action.get("softwareAgent")) or tool) for action in actions]
    for assertion in manifest.get("assertions", []):
        if isinstance(data := assertion.get("data"), dict):
            claims.append((declared_by_source_type(data.get("Iptc4xmpExt:DigitalSourceType")), tool))
    ingredients = sorted(manifest.get("ingredients", []), key=lambda part: part.get("relationship") != "parentOf")
    only_opens = len(ingredients) == 1 and [action.get("action") for action in actions] in ([], ["c2pa.opened"])
    for ingredient in ingredients:
        declares, by = _claim(unread, ingredient.get("active_manifest"))
        if declares and _was_broken(ingredient):
            declares = "possibly generated"
        is_whole = declares == "possibly generated" or only_opens or ingredient.get("relationship") == "parentOf"
        claims.append((declares if is_whole else declares and "edited", by))
    return max(claims, key=lambda claim: STRENGTH.index(claim[0]))


def _was_broken(ingredient: dict[str, Any]) -> bool:
    """Whether the signer who took this file in found that its credentials did not match it."""
    results = ingredient.get("validation_results", {}).get("activeManifest", {})
    return bool(_first(_BROKEN, _codes(results, "failure") + _codes(ingredient, "validation_status")))


def _actions(manifest: dict[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Each with what it takes from the template for all actions, and from the one for its own kind."""
    for assertion in manifest.get("assertions", []):
        if re.match(r"(c2pa\.)?actions", assertion.get("label", "")):
            data = assertion.get("data") or {}
            data = data if isinstance(data, dict) else {"actions": data}
            templates = {template.get("action"): template for template in data.get("templates") or []}
            agents = dict(enumerate(data.get("softwareAgents") or []))
            for action in data.get("actions", []):
                kind = action.get("action")
                shared = {} if kind == "c2pa.opened" else templates.get("*", {})  # It says nothing of what was opened.
                merged = ChainMap(action, templates.get(kind, {}), shared)
                yield merged.new_child(
                    {"softwareAgent": agents.get(merged.get("softwareAgentIndex", -1)) or merged.get("softwareAgent")}
                )


def _declared_by(action: Mapping[str, Any]) -> Declared | None:
    source_type = action.get("digitalSourceType") or action.get("parameters", {}).get("com.adobe.digitalSourceType")
    declares = "generated" if action.get("description") in _DESCRIPTIONS else declared_by_source_type(source_type)
    return declares if action.get("action") in ("c2pa.created", "c2pa.opened") else declares and "edited"


def _codes(results: dict[str, Any], kind: str) -> list[str]:
    return [status["code"] for status in results.get(kind, [])]


def _first(meanings: dict[str, str], codes: list[str]) -> str | None:
    return next((text for pattern, text in meanings.items() if any(re.match(pattern, code) for code in codes)), None)
