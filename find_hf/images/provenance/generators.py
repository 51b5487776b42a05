"""The records that generators write of a run, and whether each says that the run began with a loaded picture."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from .comfyui import declared_by_graph, graph_in_editor, graph_that_ran
from .declaration import Declared
from .fields import Fields, as_record, as_text

Run = tuple[Declared | None, str]

MAX_SETTINGS = 1000
_COMMENTS = ("parameters", "usercomment", "comment")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_MIDJOURNEY_OPTION = (
    r"(^|\s)--(v|version|niji|ar|aspect|s|stylize|style|q|quality|c|chaos|seed|sref|cref|raw|profile)\s"
)
# The names of settings, in lower case and without punctuation.
_OF_A_LOADED_PICTURE = re.compile(
    r"init(ial)?image(path|filename|creativity|strength|hash)?|(masked)?imagepath|maskimage(filename)?|imageguidance"
    r"|imagecfgscale|inpaintarea|maskedcontent|(ultimate)?sdupscale\w*|upscale(fast|model|initialimage)"
    r"|postprocess(ingmodel|upscale\w*)|reqtype"
)
_MODES = ("generationmode", "requesttype", "type", "mode", "operations", "pipeline")
_STRENGTHS = ("strength", "denoise", "denoisingstrength")
_HIRES_FIX = {"hiresupscale", "hiresupscaler", "hiresresize", "hiressteps", "firstpasssize"}


def recorded_runs(fields: Fields, software: str | None) -> Iterator[Run]:
    """The most telling first: nodes and front ends of ComfyUI add a line of settings that leaves out the input."""
    comments = fields.records(*_COMMENTS)
    for record in comments:
        if settings := as_record(record.get("sui_image_params")):
            yield _declared(as_record(record.get("sui_extra_data")) | settings), "SwarmUI"
    graphs = [
        *map(
            graph_that_ran, [*fields.records("prompt"), *comments, *(as_record(one.get("prompt")) for one in comments)]
        ),
        *map(graph_in_editor, fields.records("workflow")),
    ]
    yield from ((declared_by_graph(graph), "ComfyUI") for graph in graphs if graph)
    for record in fields.records("invokeai_metadata", "sd-metadata"):
        yield _invokeai(as_record(record.get("image")) | record), "InvokeAI"
    if {"fooocus", "a1111"} & {*fields.texts("fooocus_scheme")}:
        software = "Fooocus"
    for record in comments:
        if "mflux_version" in record:
            yield _declared(record), "MFLUX"
        elif software == "NovelAI":
            yield _novelai(as_record(record.get("Comment")) | record), software
        elif as_text(record.get("version")).startswith("Fooocus"):
            yield _declared(record), "Fooocus"
        elif software and ({"seed", "steps"} & record.keys() or _declared(record) == "edited"):
            yield _declared(record), software
    if declares := _web_ui(fields.texts(*_COMMENTS, *["description"] * bool(software), "postprocessing", "extras")):
        yield declares, software or "a Stable Diffusion web UI"
    elif fields.texts("fooocus_scheme") and software == "Fooocus":
        yield "generated", software
    yield from _services(fields)


def _declared(record: dict[str, Any]) -> Declared:
    """For the settings of a generator that is known to have run."""
    settings = _plain(record)
    mode = " ".join(settings.get(name, "") for name in _MODES)
    if re.search("txt2img|promptgenerate", mode):  # Whatever else it lists belongs to its own later passes.
        return "generated"
    is_partial = any(re.fullmatch(r"0(\.\d*)?", settings.get(name, "")) for name in _STRENGTHS)
    is_edit = (
        re.search("img2img|inpaint|outpaint|infill|upscal|esrgan", mode)
        or re.search("inpaint|kontext|image.edit|fill.dev", settings.get("model", ""))
        or any(map(_OF_A_LOADED_PICTURE.fullmatch, settings))
        or (is_partial and not _HIRES_FIX & {*settings})
    )
    return "edited" if is_edit else "generated"


def _plain(record: dict[str, Any]) -> dict[str, str]:
    """The settings that are set, in lower case, by their names without punctuation."""
    return {
        re.sub("[^a-z0-9]+", "", name.lower()): as_text(value).lower()
        for name, value in islice(record.items(), MAX_SETTINGS)
        if value is not False and value not in (None, "", "None", [], {})
    }


def _invokeai(record: dict[str, Any]) -> Declared | None:
    """Its workflows can record anything, also of a picture that no model touched."""
    declares, settings = _declared(record), _plain(record)
    if declares == "edited" or "txt2img" in f"{settings.get('generationmode')} {settings.get('type')}":
        return declares
    if "postprocessing" in settings:
        return "edited"
    return "generated" if "positiveprompt" in settings and {"steps", "model", "seed"} & {*settings} else None


def _novelai(record: dict[str, Any]) -> Declared:
    """Before it recorded the kind of request, it gave a strength whether or not there was a picture to apply it to."""
    declares = _declared(record)
    is_unclear = declares == "edited" and "request_type" not in record
    return "possibly generated" if is_unclear and _declared(record | {"strength": None}) == "generated" else declares


def _web_ui(texts: list[str]) -> Declared | None:
    """AUTOMATIC1111's line of settings, which Forge, SD.Next, Fooocus, Draw Things and others write too."""
    for text in texts:
        line = "".join(re.findall(r"(?m)^Steps: \d+, .*", text)[-1:])  # Any earlier one is part of the prompt.
        unquoted = re.sub(r'"[^"]*"', "quoted", line.replace('\\"', ""))
        settings = _plain(dict(part.strip().partition(": ")[::2] for part in unquoted.split(",", MAX_SETTINGS)))
        if {"sampler", "cfgscale", "guidancescale", "scheduler", "pipeline"} & {*settings} and len(settings) > 2:
            redraws = "maskblur" in settings or ("denoisingstrength" in settings and not _HIRES_FIX & {*settings})
            is_edit = (redraws and "txt2img" not in settings.get("operations", "")) or "Module: inpaint" in line
            return "edited" if is_edit else _declared(settings | {"model": ""})
    return "edited" if any(re.search(r"(?m)^Postprocess upscale", text) for text in texts) else None


def _services(fields: Fields) -> Iterator[Run]:
    for text in fields.texts("description"):
        job = re.search(f"Job ID: ({_UUID})$", text)
        if job and (re.search(_MIDJOURNEY_OPTION, text) or job[1] in fields.texts("digimageguid")):
            yield "generated", "Midjourney"
    is_signed = any(re.fullmatch(r"Signature: ?[A-Za-z0-9+/=]{64,}", text) for text in fields.texts("description"))
    if is_signed and any(re.fullmatch(_UUID, text.lower()) for text in fields.texts("artist")):
        yield "generated", "Grok"
    if "Made with OpenAI Labs" in fields.texts("usercomment"):
        yield "generated", "OpenAI Labs"
