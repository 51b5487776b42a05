"""What a ComfyUI graph did. ComfyUI also crops, filters and cuts out photographs, and tags those files alike."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from .declaration import Declared
from .fields import as_record, as_text

MAX_NODES = 10_000
_LONGEST_NAME = 100
# Kinds of node, by what their names hold.
_LOADS = re.compile(
    r"load.*(image|img|video|frame|latent|photo)(?!.*(model|checkpoint))|(image|img|video|photo).?(load|from.?url)"
    r"|webcam|capture|^getnode"
)
_SAMPLES = re.compile(r"(?<![a-z])ksampler(?!.?(select|config))|samplercustom")
_SERVICES = re.compile(
    r"te?xt.?(2|to).?im(g|age)|dall.?e|flux|ideogram|imagen(?![a-z])|seedream|(gpt|gemini|stable|luma|kling).?image"
)
_ALTERS = re.compile(r"upscal|inpaint|outpaint|detailer|vaedecode|supir|face.?(swap|restor)|im(g|age).?(2|to).?im")
# These hand a picture to an editing model as part of its prompt.
_REFERS = re.compile(r"referencelatent|edit|kontext|inpaint|pix.?(2|to).?pix")
_SAVES = re.compile(r"save.*(image|img|animated|png|jpe?g|webp)|(image|img|prompt).?save")
# Inputs that steer a node. A picture that arrives through one, as for ControlNet, gives the result no pixels.
_STEERS = re.compile(
    r"(^|_)(positive|negative|cond|model|clip|vae|guider|control|sigmas|width|height|size|text|prompt|filename)"
)


class Node(NamedTuple):
    kind: str
    inputs: dict[str, Any]
    links: dict[str, str]  # For each linked input, the node that feeds it.


def graph_that_ran(record: dict[str, Any]) -> dict[str, Node]:
    """From the record that ComfyUI calls `prompt`."""
    graph = {}
    for key, node in record.items() if len(record) <= MAX_NODES else ():
        if isinstance(node, dict) and isinstance(kind := node.get("class_type"), str):
            inputs = as_record(node.get("inputs"))
            links = {name: as_text(to[0]) for name, to in inputs.items() if isinstance(to, list) and len(to) == 2}
            graph[key] = Node(kind[:_LONGEST_NAME].replace("KSampler", " KSampler").lower(), inputs, links)
    return graph


def graph_in_editor(record: dict[str, Any]) -> dict[str, Node]:
    """From the record that ComfyUI calls `workflow`. A muted node (mode 2) is left out; a bypassed one does nothing."""
    try:
        origins = {link[0]: link[1] for link in record.get("links") or [] if isinstance(link, list)}
        nodes = {
            as_text(node.get("id", number)): {
                "class_type": "" if node.get("mode") == 4 else node["type"],
                "inputs": {
                    as_text(slot["name"]): [origins[slot["link"]], 0]
                    for slot in node.get("inputs") or []
                    if slot.get("link") in origins
                },
            }
            for number, node in enumerate(record["nodes"][: MAX_NODES + 1])
            if node.get("mode") != 2
        }
    except (LookupError, TypeError, AttributeError):
        return {}
    return graph_that_ran(nodes)


def declared_by_graph(graph: dict[str, Node]) -> Declared | None:
    """Generated if the saved pixels come from a generator alone, and edited if a model changed a loaded picture."""
    links = [(origin, name, key) for key in graph for name, origin in graph[key].links.items() if origin in graph]
    feeds: dict[str, list[str]] = defaultdict(list)
    gives_pixels: dict[str, list[str]] = defaultdict(list)
    for origin, name, key in links:
        feeds[origin].append(key)
        if not _STEERS.search(name.lower()) and "empty" not in graph[key].kind:
            gives_pixels[origin].append(key)

    generated = _reached((key for key, node in graph.items() if _generates(node)), gives_pixels)
    altered = generated | _reached((key for key, node in graph.items() if _ALTERS.search(node.kind)), gives_pixels)
    # A loader of an unknown kind gives a picture without being given anything, or gives one to be encoded.
    loaders = {key for key, node in graph.items() if _LOADS.search(node.kind)} | {
        origin
        for origin, name, _ in links
        if name == "pixels" or (name.startswith("image") and not graph[origin].links)
        if origin not in generated and "empty" not in graph[origin].kind
    }
    references = (key for key in _reached(loaders, feeds) if _REFERS.search(graph[key].kind))
    loaded = _reached(loaders, gives_pixels) | _reached(references, feeds)

    def declared(ends: set[str]) -> Declared | None:
        if not ends & altered:
            return None
        return "edited" if ends & loaded else "generated" if ends & generated else "possibly generated"

    savers = [{key} for key, node in graph.items() if node.links and _SAVES.search(node.kind)]
    found = {declared(ends) for ends in savers or [{key for key in graph if key not in feeds}]}
    if len(found) == 1:
        return found.pop()
    # Each of the pictures that the graph saved carries all of it, and nothing tells which this one is.
    return "possibly generated" if found - {None, "edited"} else "edited"


def _generates(node: Node) -> bool:
    """Other samplers, and the nodes that call services, need a generator's inputs too: a name can mean anything."""
    has = node.inputs.keys()
    if "sampler" in node.kind and has & {"steps", "latent", "latent_image"} and has & {"model", "pipe", "seed", "cfg"}:
        return True
    is_service = "prompt" in has and _SERVICES.search(node.kind) and not re.search("prompt|encode", node.kind)
    return bool(is_service or _SAMPLES.search(node.kind))


def _reached(starts: Iterable[str], edges: dict[str, list[str]]) -> set[str]:
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found
