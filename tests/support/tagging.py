"""Image files with the given metadata, and what they are found to declare."""

from helpers import picture
from PIL import ExifTags, Image, PngImagePlugin

from find_hf.images import encode, peek
from find_hf.images.provenance import ProvenanceReader

PICTURE = picture()


def read(data, trust_list=None):
    with peek(data) as image:
        return ProvenanceReader(trust_list).read(data, image)


def png(**texts):
    chunks = PngImagePlugin.PngInfo()
    for key, text in texts.items():
        chunks.add_text(key, text, zip=len(text) > 100)
    return encode(PICTURE, "PNG", pnginfo=chunks)


def with_xmp(inside="", attributes="", format="JPEG"):
    packet = f"<x:xmpmeta><rdf:RDF><rdf:Description {attributes}>{inside}</rdf:Description></rdf:RDF></x:xmpmeta>"
    return png(**{"XML:com.adobe.xmp": packet}) if format == "PNG" else encode(PICTURE, format, xmp=packet.encode())


def with_exif(format="JPEG", **tags):
    exif = Image.Exif()
    for name, value in tags.items():
        (exif.get_ifd(ExifTags.IFD.Exif) if name == "UserComment" else exif)[ExifTags.Base[name]] = value
    return encode(PICTURE, format, exif=exif)


def declared(data):
    found = read(data)
    assert "private" not in repr(found)
    return found and found.declares
