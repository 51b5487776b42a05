"""A certificate authority of the tests' own, and files signed under it."""

import datetime
import io

import c2pa
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PEM = serialization.Encoding.PEM
ROOT_KEY, KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))


def _certificate(name, key):
    def named(text):
        return x509.Name([x509.NameAttribute(oid, text) for oid in (NameOID.ORGANIZATION_NAME, NameOID.COMMON_NAME)])

    now, day, is_root = datetime.datetime.now(datetime.UTC), datetime.timedelta(1), key is ROOT_KEY
    builder = (
        x509.CertificateBuilder(named("Test Root"), named(name), key.public_key(), 1 + is_root, now - day, now + day)
        .add_extension(x509.BasicConstraints(is_root, None), True)
        .add_extension(x509.KeyUsage(not is_root, *[False] * 4, is_root, *[False] * 3), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ROOT_KEY.public_key()), False)
    )
    if not is_root:
        builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.EMAIL_PROTECTION]), False)
    return builder.sign(ROOT_KEY, hashes.SHA256()).public_bytes(PEM)


ROOT, LEAF = _certificate("Test Root", ROOT_KEY), _certificate("Test Signer", KEY)


def action(name, source_type):
    term = f"http://cv.iptc.org/newscodes/digitalsourcetype/{source_type}"
    return {"action": f"c2pa.{name}", "digitalSourceType": term, "softwareAgent": {"name": "Painter"}}


def sign(data, actions, format="jpeg", ingredient=None, remote=None, **more):
    """`ingredient` is a relationship and a JPEG. With `remote`, the file only points to its manifest.

    `more` goes beside the actions, as their `templates` do.
    """
    key = KEY.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    assertion = {"label": "c2pa.actions.v2", "data": {"actions": actions, **more}}
    manifest = {"title": "a private title", "assertions": [assertion]}
    offline = {"verify": {"verify_after_sign": False, "remote_manifest_fetch": False}}
    builder, signed = c2pa.Builder(manifest, context=c2pa.Context.from_dict(offline)), io.BytesIO()
    if ingredient:
        builder.add_ingredient({"relationship": ingredient[0]}, "image/jpeg", io.BytesIO(ingredient[1]))
    if remote:
        builder.set_remote_url(remote)
        builder.set_no_embed()
    signer = c2pa.Signer.from_info(c2pa.C2paSignerInfo("es256", LEAF, key, None))
    builder.sign(signer, format if "/" in format else f"image/{format}", io.BytesIO(data), signed)
    return signed.getvalue()
