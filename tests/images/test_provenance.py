"""What a file says about itself, and what that does to its verdict."""

import io
import json
import socketserver
import threading

import c2pa
import pytest
from helpers import tiny_find
from hypothesis import given, strategies as st
from PIL import Image
from signing import ROOT, action, sign
from tagging import PICTURE, declared, png, read, with_exif, with_xmp

from find_hf import Detector
from find_hf.errors import UsageError
from find_hf.images import encode
from find_hf.images.chunks import APP11, jpeg_header
from find_hf.images.provenance import Provenance, ProvenanceReader
from find_hf.images.provenance.credentials import summarise
from find_hf.scoring.assessment import Assessment, with_provenance

JPEG = encode(PICTURE, "JPEG")
CREATED, CAPTURED = action("created", "trainedAlgorithmicMedia"), action("created", "digitalCapture")
TERMS = "http://cv.iptc.org/newscodes/digitalsourcetype/"
SETTINGS = "a private prompt\nSteps: 20, Sampler: Euler a, CFG scale: 7, Seed: 1"
LABEL = '{"Label":"1","ContentProducer":"001191110102MACQD9K64010000"}'


def graph(*nodes):
    return json.dumps({index: {"class_type": node, "inputs": {"text": "private"}} for index, node in enumerate(nodes)})


def source_type(term, format="JPEG"):
    return with_xmp(attributes=f'e:DigitalSourceType="{TERMS}{term}"', format=format)


TAGGED = {
    "generated": [
        *(source_type("trainedAlgorithmicMedia", format) for format in ("JPEG", "PNG", "WEBP", "AVIF")),
        with_xmp(f"<e:DigitalSourceType>\n{TERMS}trainedAlgorithmicMedia\n</e:DigitalSourceType>"),
        with_xmp(f'<e:DigitalSourceType rdf:resource="{TERMS}trainedAlgorithmicMedia"/>'),
        with_xmp(f"<TC260:AIGC>{LABEL.replace(chr(34), '&quot;')}</TC260:AIGC>"),
        with_exif(UserComment=b"ASCII\0\0\0" + f'{{"AIGC":{LABEL}}}'.encode()),
        png(AIGC=LABEL),
        encode(PICTURE, "JPEG", comment=json.dumps({"AIGC": LABEL})),
        png(parameters=SETTINGS),
        with_exif(UserComment=b"UNICODE\0" + SETTINGS.encode("utf-16-be")),
        png(prompt=graph("KSampler", "SaveImage")),
        with_exif("WEBP", Model="prompt:" + graph("KSampler")),
        png(Description="private --v 6 Job ID: 00000000-1111-2222-3333-444444444444", Author="private"),
    ],
    "edited": [
        source_type("compositeWithTrainedAlgorithmicMedia"),
        png(parameters=SETTINGS + ", Mask blur: 4"),
        png(prompt=graph("LoadImage", "VAEEncodeForInpaint", "KSampler")),
    ],
    "possibly generated": [png(AIGC=LABEL.replace('"1"', '"3"'))],
    None: [
        JPEG,
        *(
            encode(PICTURE, "JPEG", comment=json.dumps(record))
            for record in (
                {"AIGC": False, "Label": "1"},
                {"AIGC": {"Label": "0"}, "shelf": {"Label": "1"}},
                {"note": "AIGC", "Label": 1},
            )
        ),
        source_type("digitalCapture"),
        source_type("algorithmicMedia"),
        png(Description="Not made with Midjourney or ComfyUI", prompt="a class_type of KSampler"),
        png(parameters="Steps: 20, to the top of the tower", AIGC='{"Label":"0"}'),
        png(prompt=graph("LoadImage", "ImageScale", "SaveImage")),
        with_exif(
            ImageDescription=SETTINGS, UserComment=b"ASCII\0\0\0A talk on AIGC, Stable Diffusion and OpenAI Labs"
        ),
        with_xmp(f'<dc:description> e:DigitalSourceType="{TERMS}trainedAlgorithmicMedia"</dc:description>'),
        with_xmp(f'<m:Pantry><rdf:li e:DigitalSourceType="{TERMS}trainedAlgorithmicMedia"/></m:Pantry>'),
    ],
}


@pytest.mark.parametrize(
    ("declares", "index"), [(declares, index) for declares, files in TAGGED.items() for index in range(len(files))]
)
def test_tags_are_read_and_captions_are_not(declares, index):
    found = read(TAGGED[declares][index])
    assert (found and found.declares) == declares and "private" not in repr(found)
    assert not found or (not found.signed and "could be forged" in str(found))


@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "tiff", "avif"])
def test_credentials_are_read_in_each_format(format):
    found = read(sign(encode(PICTURE, format), [CREATED], format))
    assert found == Provenance(
        "generated", "C2PA", "Painter", True, "Test Signer", True, False, "the signer is unknown"
    )


@pytest.mark.parametrize(
    ("actions", "relationship", "declares"),
    [
        ([CAPTURED], None, None),
        ([CAPTURED, action("edited", "trainedAlgorithmicMedia")], None, "edited"),
        ([{"action": "c2pa.cropped"}], "parentOf", "generated"),
        ([CAPTURED], "componentOf", "edited"),
    ],
)
def test_a_files_history_counts(actions, relationship, declares):
    ingredient = relationship and (relationship, sign(JPEG, [CREATED]))
    assert read(sign(JPEG, actions, ingredient=ingredient)).declares == declares


def test_credentials_of_another_picture_are_a_suspicion_even_once_signed_again():
    signed, photograph = sign(JPEG, [CREATED]), encode(PICTURE.rotate(90), "JPEG")
    manifest = b"".join(signed[one.start : one.end] for one in jpeg_header(io.BytesIO(signed)) if one.kind == APP11)
    moved = photograph[:20] + manifest + photograph[20:]
    assert (declared(signed), declared(moved), read(moved).intact) == ("generated", "possibly generated", False)
    for relationship in ("parentOf", "componentOf"):
        assert declared(sign(photograph, [CAPTURED], ingredient=(relationship, moved))) == "possibly generated"


@pytest.mark.parametrize(
    ("actions", "template_for", "declares"),
    [
        ([{"action": "c2pa.created"}], "c2pa.created", "generated"),
        ([{"action": "c2pa.created"}], "*", "generated"),
        ([CAPTURED], "*", None),
        ([CAPTURED], "c2pa.edited", None),
        ([CAPTURED, {"action": "c2pa.edited"}], "c2pa.edited", "edited"),
        ([{"action": "c2pa.opened"}, {"action": "c2pa.edited"}], "*", "edited"),
    ],
)
def test_an_action_takes_what_it_lacks_from_its_template(actions, template_for, declares):
    template = {"action": template_for, "digitalSourceType": CREATED["digitalSourceType"], "softwareAgentIndex": 0}
    found = read(sign(JPEG, actions, templates=[template], softwareAgents=[{"name": "Listed"}]))
    assert found.declares == declares and found.intact and (found.by == "Listed") == bool(declares)


@pytest.mark.parametrize(
    "details", ["private@example.com", "private +1 (555) 010-0123", "private 555.010.0123", "https://private.example"]
)
def test_a_persons_details_are_not_passed_on(details):
    for data in (
        sign(JPEG, [CREATED | {"softwareAgent": {"name": details}}]),
        png(AIGC=json.dumps({"Label": "1", "ContentProducer": details})),
        with_xmp(f"<e:AISystemUsed>{details}</e:AISystemUsed>", 'e:DigitalSourceType="trainedAlgorithmicMedia"'),
        with_exif(Software=f"Midjourney ({details})"),
    ):
        assert declared(data) == "generated"


def test_a_producer_is_shown_only_if_it_is_a_company_or_a_generator():
    company = json.loads(LABEL)["ContentProducer"]
    shown = {company: company, "doubao": "Doubao", "A. Person": None, "0021" + "1" * 17 + "X00000": None}
    for producer, by in shown.items():
        assert read(png(AIGC=json.dumps({"Label": 1, "ContentProducer": producer}))).by == by


def test_trust_and_alteration_are_told_apart(tmp_path):
    signed, anchors = sign(JPEG, [CREATED]), tmp_path / "list.pem"
    anchors.write_bytes("\ufeffSubject: Prüfung\n".encode() + ROOT.replace(b"\n", b"\r\n"))
    found = read(signed, anchors)
    assert (found.intact, found.trusted, found.problem) == (True, True, None)
    found = read(signed[:-9] + bytes([signed[-9] ^ 1]) + signed[-8:], anchors)
    assert (found.intact, found.problem) == (False, "the file was altered after signing")
    assert found.declares == "possibly generated"
    for text in (b"", ROOT[:60] + ROOT[120:]):
        anchors.write_bytes(text)
        with pytest.raises(UsageError, match="PEM"):
            ProvenanceReader(anchors)


def test_an_expired_certificate_is_no_alteration():
    """The library does not sign with one, so this is its report on such a file."""
    codes = {
        "success": ["claimSignature.validated", "assertion.dataHash.match"],
        "failure": ["signingCredential.untrusted", "signingCredential.expired"],
    }
    results = {"activeManifest": {kind: [{"code": code} for code in listed] for kind, listed in codes.items()}}
    found = summarise({"active_manifest": "a", "manifests": {"a": {}}, "validation_results": results})
    assert (found.intact, found.trusted, found.problem) == (True, False, "the certificate has expired")


@pytest.mark.parametrize("format", ["jpeg", "tiff"])
def test_a_remote_manifest_is_not_fetched(format):
    """The marker at the end of the TIFF takes it past the quick check and to the library."""
    requests = []
    with socketserver.TCPServer(("127.0.0.1", 0), lambda *request: requests.append(request)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_address[1]}/manifest.c2pa"
        data = sign(encode(PICTURE, format), [CREATED], format, remote=address) + b"jumdc2pa"
        found = read(data)
        assert not requests
        with pytest.raises(c2pa.C2paError):  # Left to itself, the library does call.
            c2pa.Reader(f"image/{format}", io.BytesIO(data))
        server.shutdown()
    assert requests
    assert found.declares is None and "127.0.0.1" not in str(found)
    assert ("not fetched" if format == "jpeg" else "cannot be read") in found.problem


DAMAGEABLE = [sign(JPEG, [CREATED]), *TAGGED["generated"]]


@given(st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=6))
def test_damaged_metadata_raises_nothing(changes):
    for data in map(bytearray, DAMAGEABLE):
        for place, value in changes:
            data[int(place * len(data))] = value
        assert isinstance(ProvenanceReader().read(bytes(data), PICTURE), Provenance | None)


@pytest.mark.parametrize("encoding", ["GBK", "unheard-of", "UTF-8"])
def test_a_declaration_is_read_whatever_the_encoding_of_the_text_before_it(encoding):
    packet = (
        f'<?xml version="1.0" encoding="{encoding}"?><x:xmpmeta><rdf:Description><dc:title>图片</dc:title>'
        f"<TC260:AIGC>{LABEL}</TC260:AIGC></rdf:Description></x:xmpmeta>"
    )
    assert read(encode(PICTURE, "JPEG", xmp=packet.encode("gbk"))).declares == "generated"


def test_names_from_a_file_stay_one_line_of_text():
    found = read(sign(JPEG, [CREATED | {"softwareAgent": {"name": "A\x1b[2J\n\u202eB" + "c" * 999}}]))
    assert found.by.startswith("A [2J Bc") and len(found.by) <= 80


@pytest.mark.parametrize(
    ("declares", "margin", "expected"),
    [
        ("generated", -5, ("generated", "metadata")),
        ("generated", 5, ("generated", "metadata")),
        ("edited", -5, ("uncertain", "metadata")),
        ("possibly generated", -5, ("uncertain", "metadata")),
        ("edited", 5, ("generated", "pixels")),
        (None, 5, ("generated", "pixels")),
        (None, -5, ("real", "pixels")),
    ],
)
def test_metadata_never_clears_an_image(declares, margin, expected):
    signed = Provenance(declares, "C2PA", signed=True, intact=True, trusted=True)
    found = with_provenance(Assessment(margin, 0.5, 0.5), signed)
    assert (found.label, found.basis) == expected and found.margin == margin
    assert (found.probability is None) == (found.basis == "metadata")


def test_only_assessing_reads_metadata(tmp_path, monkeypatch):
    (tmp_path / "a.png").write_bytes(png(prompt=graph("KSampler") + " " * 2**21))
    (tmp_path / "b.jpg").write_bytes(sign(JPEG, [CREATED]))
    detector, blind = (Detector.of(*tiny_find(), precision="fp32", pixels_only=only) for only in (False, True))
    sources = [tmp_path / "a.png", Image.open(tmp_path / "b.jpg"), Image.open(io.BytesIO(png(parameters=SETTINGS)))]
    found = [detector.assess(source) for source in sources]
    assert [(one.label, one.basis) for one in found] == [("generated", "metadata")] * 3
    monkeypatch.delattr(ProvenanceReader, "read")
    assert [one.score for one in found] == pytest.approx(list(detector.score_many(sources)), abs=1e-5)
    assert found[0].score == detector.score(sources[0]) == blind.assess(sources[0]).score
    assert blind.assess(sources[0]).provenance is None
