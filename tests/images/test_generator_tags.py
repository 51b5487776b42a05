"""A generator's tag declares `generated` only where it says so, and reading one is bounded work."""

import base64
import json
import struct
import uuid
import zlib

import pytest
from hypothesis import given, strategies as st
from PIL import Image
from tagging import PICTURE, declared, png, read, with_exif, with_xmp

from find_hf.images import encode
from find_hf.images.provenance import ProvenanceReader
from find_hf.images.provenance.blocks import MAX_BLOCK, MAX_TOTAL
from find_hf.images.provenance.comfyui import MAX_NODES
from find_hf.images.provenance.xmp import MAX_ELEMENTS, properties

JOB = str(uuid.UUID(int=7, version=4))
SETTINGS = "a private prompt\nSteps: 20, Sampler: Euler a, CFG scale: 7, Seed: 1, Size: 512x512"
SIGNATURE = "Signature: " + base64.b64encode(bytes(range(225))).decode()


def node(kind, **inputs):
    """An input that is given a node is linked to it."""
    return kind, inputs


def flattened(*ends):
    graph = {}

    def add(one):
        kind, inputs = one
        inputs = {name: [add(to), 0] if isinstance(to, tuple) else to for name, to in inputs.items()}
        graph[str(id(one))] = {"class_type": kind, "inputs": inputs}
        return str(id(one))

    for end in ends:
        add(end)
    return graph


def as_in_editor(graph):
    links = [(key, name, to[0]) for key in graph for name, to in graph[key]["inputs"].items() if isinstance(to, list)]
    inputs = {key: [{"name": name, "link": n} for n, (to, name, _) in enumerate(links) if to == key] for key in graph}
    return {
        "nodes": [{"id": key, "type": graph[key]["class_type"], "inputs": inputs[key]} for key in graph],
        "links": [[n, origin, 0, key, 0, "ANY"] for n, (key, _, origin) in enumerate(links)],
    }


PHOTO, EMPTY, TEXT = node("LoadImage", image="private.jpg"), node("EmptyLatentImage"), node("CLIPTextEncode")


def drawn(latent=EMPTY, positive=TEXT):
    return node("VAEDecode", samples=node("KSampler", latent_image=latent, positive=positive, seed=1))


def saved(image):
    return node("SaveImage", images=image)


def encoded(image):
    return node("VAEEncode", pixels=image)


GRAPHS = {
    "text to image": ("generated", drawn()),
    "hires fix": ("generated", drawn(encoded(node("ImageUpscaleWithModel", image=drawn())))),
    "its own inpainting": ("generated", drawn(node("VAEEncodeForInpaint", pixels=drawn()))),
    "ControlNet": ("generated", drawn(positive=node("ControlNetApply", image=PHOTO, conditioning=TEXT))),
    "a photograph's size": ("generated", drawn(node("EmptyLatentImage", width=node("GetImageSize", image=PHOTO)))),
    "img2img": ("edited", drawn(encoded(PHOTO))),
    "outpainting": ("edited", drawn(encoded(node("ImagePadForOutpaint", image=PHOTO)))),
    "an unknown loader": ("edited", drawn(encoded(node("Fetch", address=node("String"))))),
    "an editing model": ("edited", drawn(positive=node("ReferenceLatent", latent=encoded(PHOTO)))),
    "upscaling": ("edited", node("ImageUpscaleWithModel", image=PHOTO)),
    "tiled upscaling": ("edited", node("UltimateSDUpscale", image=node("Paste"), positive=TEXT, seed=1)),
    "a composite": ("edited", node("ImageCompositeMasked", destination=PHOTO, source=drawn())),
    "an unknown sampler": ("possibly generated", node("VAEDecode", samples=node("Mystery", latent=EMPTY))),
    "grain": (None, node("ImageAddNoise", image=PHOTO, seed=1)),
    "a cut-out": (None, node("GroundingDinoSAMSegment", image=PHOTO, prompt="fish")),
    "a frame": (None, node("FrameSampler", video=node("LoadVideo"), seed=1)),
    "another kind of sampler": (None, node("MaskSampler", image=PHOTO)),
    "rendered text": (None, node("Text To Image", text="private")),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_comfyui_graph_is_followed_to_the_saved_picture(name):
    declares, image = GRAPHS[name]
    unused = (node("LoadImage"), node("PreviewImage", images=drawn()))
    for graph in (flattened(saved(image)), flattened(saved(image), *unused)):
        assert declared(png(prompt=json.dumps(graph), parameters=SETTINGS, Software="ComfyUI")) == declares
        assert declared(png(workflow=json.dumps(as_in_editor(graph)))) == declares
        assert declared(with_exif("WEBP", Model="prompt:" + json.dumps(graph))) == declares


def test_a_service_needs_a_prompt_and_several_saved_pictures_must_agree():
    for declares, *ends in (
        ("generated", saved(node("OpenAIDalle3", prompt="private"))),
        ("edited", saved(node("OpenAIGPTImage1", prompt="private", image=PHOTO))),
        ("generated", saved(drawn()), saved(drawn())),
        ("possibly generated", saved(drawn()), saved(PHOTO)),
    ):
        assert declared(png(prompt=json.dumps(flattened(*ends)))) == declares


@pytest.mark.parametrize("mode", [2, 4])
def test_a_sampler_that_is_switched_off_generates_nothing(mode):
    assert declared(png(workflow=json.dumps({"nodes": [{"id": 1, "type": "KSampler", "mode": mode}]}))) is None


def invokeai(**record):
    return png(invokeai_metadata=json.dumps(record))


def novelai(**record):
    return png(Software="NovelAI", Source="Stable Diffusion XL C1E1DE52", Comment=json.dumps({"steps": 28} | record))


def swarmui(extra=None, **record):
    return png(parameters=json.dumps({"sui_image_params": {"seed": 1} | record, "sui_extra_data": extra}))


def draw_things(**record):
    comment = f"<rdf:Alt><rdf:li>{json.dumps({'c': 'private', 'seed': 1} | record)}</rdf:li></rdf:Alt>"
    return with_xmp(f"<exif:UserComment>{comment}</exif:UserComment>", 'xmp:CreatorTool="Draw Things"', "PNG")


def fooocus(format, comment):
    exif = Image.Exif()
    exif.update({0x0131: "Fooocus v2.5.5", 0x9286: comment, 0x927C: "fooocus"})  # All in the first directory.
    return encode(PICTURE, format, exif=exif)


RECORDS = {
    "generated": [
        png(parameters=SETTINGS + ", Denoising strength: 0.4, Hires upscale: 2, Hires upscaler: Latent"),
        png(parameters=SETTINGS + ", Denoising strength: 0.7, First pass size: 0x0"),
        png(parameters=SETTINGS + ', ADetailer denoising strength: 0.4, ADetailer mask blur: 4, X: "a, Mask blur: 1"'),
        png(parameters=SETTINGS, postprocessing="Postprocess upscale by: 2"),
        png(parameters="Steps: 2, Size: 512x512, Seed: 9, Pipeline: StableDiffusionXLPipeline, Operations: txt2img"),
        invokeai(generation_mode="sdxl_txt2img", hrf_enabled=True, hrf_strength=0.4, strength=0.7),
        invokeai(positive_prompt="private", steps=20),
        png(**{"sd-metadata": '{"image": {"type": "txt2img", "postprocessing": [{"type": "esrgan"}]}}'}),
        novelai(request_type="PromptGenerateRequest", strength=0.7),
        novelai(),
        swarmui(refinerupscale=2, refinercontrolpercentage=0.3),
        draw_things(strength=1.0, mask_blur=1.5, hires_fix=True, second_stage_strength=0.7),
        *(fooocus(format, comment) for format in ("JPEG", "WEBP") for comment in (SETTINGS, '{"seed": "1"}')),
        png(parameters='{"seed": "1"}', fooocus_scheme="fooocus"),
        with_exif(UserComment=b'ASCII\0\0\0{"mflux_version": "0.9", "image_path": null, "image_strength": null}'),
        with_exif(ImageDescription=SIGNATURE, Artist=JOB),
        with_xmp(f"<dc:description>private Job ID: {JOB}</dc:description>", f'e:DigImageGUID="{JOB}"'),
    ],
    "edited": [
        *(png(parameters=f"{SETTINGS}, Denoising strength: {strength}") for strength in (0, 0.05, 1.0)),
        png(parameters=SETTINGS + ", Denoising strength: 0.2, SD upscale upscaler: Lanczos"),
        png(parameters=f"{SETTINGS}, Hires upscale: 2\n{SETTINGS}, Denoising strength: 0.2"),
        png(parameters=SETTINGS + ', ControlNet 0: "Module: inpaint_only+lama, Weight: 1"'),
        png(postprocessing="Postprocess upscale by: 2, Postprocess upscaler: R-ESRGAN 4x+"),
        *(invokeai(generation_mode=mode, positive_prompt="a", seed=1) for mode in ("img2img", "flux_outpaint")),
        invokeai(upscale_model={"name": "a"}, positive_prompt="private", seed=1),
        png(**{"sd-metadata": '{"image": {"type": "img2img"}}'}),
        *(novelai(request_type=kind) for kind in ("Img2ImgRequest", "NativeInfillingRequest")),
        novelai(req_type="colorize"),
        swarmui(initimagecreativity=0),
        swarmui({"initimage_filename": "private.jpg"}),
        draw_things(strength=0.5),
        draw_things(strength=1, model="sd_v1.5_inpainting_f16.ckpt"),
        fooocus("JPEG", '{"upscale_fast": "2x"}'),
        fooocus("WEBP", SETTINGS + ", Denoising strength: 0.5"),
        with_exif(UserComment=b'ASCII\0\0\0{"mflux_version": "0.9", "image_path": "private.jpg"}'),
        with_exif(Make="Canon", Model="Canon EOS R5", Software="Adobe Firefly"),
        with_xmp(attributes='xmp:CreatorTool="Adobe Firefly" e:DigitalSourceType="compositeSynthetic"'),
    ],
    "possibly generated": [novelai(strength=0.69, noise=0.667)],
    None: [
        invokeai(),
        invokeai(app_version="5.0", width=512),
        with_exif(ImageDescription=f"Roof inspection -- north side. Job ID: {JOB}", Make="Canon"),
        png(Description=f"Job ID: {JOB}", Author="private"),
        with_exif(ImageDescription=SIGNATURE, Artist="private"),
        with_exif(ImageDescription="Signature: illegible", Artist=JOB),
        with_exif(UserComment=b"ASCII\0\0\0Steps: 3, Seed: tomato, Size: large"),
        with_exif(Artist="Midjourney", ImageDescription="Midjourney"),
        with_xmp(attributes='photoshop:Source="Midjourney" dc:creator="Ideogram"'),
    ],
}


@pytest.mark.parametrize(
    ("declares", "index"), [(declares, index) for declares, files in RECORDS.items() for index in range(len(files))]
)
def test_a_run_that_began_with_a_loaded_picture_is_an_edit(declares, index):
    assert declared(RECORDS[declares][index]) == declares


def naming(text):
    yield from (with_exif(format, Software=text) for format in ("JPEG", "WEBP", "TIFF", "AVIF"))
    yield from (png(Software=text), with_exif(Make=text), with_xmp(f"<xmp:CreatorTool>{text}</xmp:CreatorTool>"))


@pytest.mark.parametrize(
    ("text", "by"),
    [
        ("Midjourney v6.1", "Midjourney"),
        ("Ideogram AI", "Ideogram"),
        ("Made with DALL-E 3", "DALL-E"),
        ("stable-diffusion-xl", "Stable Diffusion"),
        ("FLUX.1 [dev]", "FLUX"),
        ("Leonardo.Ai", "Leonardo.Ai"),
        ("Adobe Firefly Image 3 (Web)", "Adobe Firefly"),
    ],
)
def test_a_generators_name_as_the_software_or_the_maker(text, by):
    assert {(found.declares, found.by, found.signed) for found in map(read, naming(text))} == {("generated", by, False)}


@pytest.mark.parametrize(
    "texts",
    [
        "Firefly|Firefly MV FMVU-03MTC|Gemini|RED GEMINI 5K|FLUX|Leonardo DRS|Luma",
        "Imagen|Imagen AI|Aurora HDR 2019|Adobe Photoshop 25.0|Topaz Photo AI|Google|Influx 2",
        "Leonardo|Anna Kling|Dalle|Sora|Grokker|Ideograms",
        "Not Midjourney|Stable Diffusion Prompt Reader|How to draw things",
    ],
)
def test_cameras_editors_and_people_are_not_generators(texts):
    assert not any(read(data) for text in texts.split("|") for data in naming(text))


KEYS = "class_type inputs nodes links type id link name mode prompt image AIGC Label sui_image_params strength model"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["KSampler", "id"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
)


@given(JSON)
def test_a_record_of_any_shape_raises_nothing(value):
    for record in (value, {"nodes": [value], "links": [value]}, {"1": {"class_type": "A", "inputs": value}}):
        for key in ("prompt", "workflow", "parameters", "invokeai_metadata", "AIGC"):
            declared(png(**{key: json.dumps(record)}, Software="NovelAI"))


def test_a_graph_with_a_cycle_is_read_up_to_the_limit_on_nodes():
    def ring(size):
        kinds = ["KSampler", *["SaveImage"] * (size - 1)]
        return {n: {"class_type": kind, "inputs": {"x": [str((n + 1) % size), 0]}} for n, kind in enumerate(kinds)}

    assert declared(png(prompt=json.dumps(ring(MAX_NODES)))) == "generated"
    assert declared(png(prompt=json.dumps(ring(MAX_NODES + 1)))) is None


SIZE = 2**21
# At this size, a parser that takes quadratic time would not finish.
LONG = {
    "a node's name": lambda: {"prompt": json.dumps({1: {"class_type": "load" * (SIZE // 4)}})},
    "nesting": lambda: {"workflow": '{"nodes":' + "[" * SIZE},
    "quotes": lambda: {"parameters": 'Steps: 1, "' + '\\"' * (SIZE // 2)},
    "lines": lambda: {"parameters": "Steps: 1, \n" * (SIZE // 11), "Description": "Job ID: --v " * (SIZE // 12)},
    "blanks": lambda: {"comment": "{" + " " * SIZE, "Software": "Midjourney" + " 1" * (SIZE // 2) + " x"},
    "elements": lambda: {"XML:com.adobe.xmp": "<x:a>" + "<a>xxxxxxxx</a>" * (SIZE // 15)},
    "open elements": lambda: {"XML:com.adobe.xmp": "<a>" * (SIZE // 3)},
}


@pytest.mark.parametrize("name", LONG)
def test_long_metadata_does_not_hide_a_declaration_beside_it(name):
    assert declared(png(**LONG[name](), AIGC='{"Label": "1"}')) == "generated"


def test_xmp_is_read_up_to_its_limit_and_never_expanded():
    def packet(elements):
        return b"<x:a>" + b"<b/>" * (elements - 2) + b"<last>read</last></x:a>"

    assert properties(packet(MAX_ELEMENTS))["last"] == "read" and "last" not in properties(packet(MAX_ELEMENTS + 1))
    for declaration in (b'<!ENTITY e "x">', b'<!ATTLIST b c CDATA "x">'):
        assert properties(b"<!DOCTYPE a [" + declaration + b"]>" + packet(3)) == {}


@pytest.mark.parametrize("checksum", [None, b"????"])
def test_compressed_texts_are_inflated_only_up_to_the_limit(checksum, monkeypatch):
    packed = zlib.compress(bytes(MAX_BLOCK - 1))
    body, plain, calls = b"a\0\0" + packed[:-4] + (checksum or packed[-4:]), png(), []
    data = plain[:33] + (struct.pack(">I4s", len(body), b"zTXt") + body + bytes(4)) * 50 + plain[33:]
    monkeypatch.setattr(zlib, "decompressobj", lambda new=zlib.decompressobj: calls.append(1) or new())
    assert ProvenanceReader().read(data, PICTURE) is None
    assert len(calls) == MAX_TOTAL // MAX_BLOCK
