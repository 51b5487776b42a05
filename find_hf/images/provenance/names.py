"""The names of generators, and which other names from a file may be shown."""

import re

# Each name, and how it is spelt in lower case with spaces for punctuation. A word that also names a camera, a photo
# editor or a person (Firefly, Gemini, Imagen, Flux, Leonardo, Kling, Dalle) needs its maker, `AI` or a version.
_GENERATORS = {
    "Adobe Firefly": r"adobe firefly|firefly image",
    "Bing Image Creator": r"(microsoft )?bing image creator",
    "ChatGPT": r"(openai )?(chatgpt|gpt image|gpt 4o)",
    "ComfyUI": r"comfy ?ui",
    "DALL-E": r"(openai )?(dall e|dalle ?[23])",
    "DiffusionBee": r"diffusion ?bee",
    "Doubao": r"doubao",
    "Draw Things": r"draw ?things",
    "DreamStudio": r"dreamstudio",
    "Easy Diffusion": r"easy ?diffusion",
    "FLUX": r"black forest labs( flux)?|flux( [12])? (dev|pro|schnell|kontext|krea|klein)|flux\.[12]",
    "Fooocus": r"(ruined ?)?fooocus( mre)?",
    "Gemini": r"google gemini|gemini( \d){1,2} (flash|pro) image|(google )?nano banana",
    "Grok": r"(xai )?grok|xai aurora",
    "Ideogram": r"ideogram",
    "Imagen": r"google (imagen|imagefx)",
    "InvokeAI": r"invoke ?ai",
    "Jimeng": r"jimeng|dreamina",
    "Kling": r"kling ?ai",
    "Leonardo.Ai": r"leonardo ?ai",
    "MFLUX": r"mflux",
    "Midjourney": r"mid ?journey|niji ?journey",
    "NightCafe": r"nightcafe( studio| creator)?",
    "NovelAI": r"novel ?ai( diffusion)?",
    "Qwen-Image": r"qwen image",
    "Recraft": r"recraft",
    "Seedream": r"(bytedance )?seedream",
    "Stable Diffusion": r"(stability ai )?(stable ?diffusion|sdxl)|stability ai",
    "a Stable Diffusion web UI": r"a(utomatic)?1111( stable diffusion)?|(sd|stable diffusion) webui( forge)?|sd next",
    "SwarmUI": r"(stable ?)?swarm ?ui",
}
_BEFORE = r"((made|created|generated) (with|by|using|in) )?"
# Versions, hashes and editions. Any other word makes it another product, such as a viewer for a generator's files.
_AFTER = (
    r"( ?v?\d\w*+| [0-9a-f]{8}| (ai|app|com|inc|version|model|beta|preview|image|imagine|web ?ui|xl|turbo|dev|schnell"
    r"|pro|ultra|max|large|medium|full|curated|for|ios|macos))*+"
)
_PATTERNS = {name: re.compile(f"{_BEFORE}({spelling}){_AFTER}") for name, spelling in _GENERATORS.items()}
_LONGEST_NAME = 80
# An email address, a link, or digits enough for a telephone or an identity card.
_PERSONAL = re.compile(r"@|://|\d([ ()-]{0,2}\d){6}|\d{3}\.\d{3}")


def generator_named(text: str) -> str | None:
    """The generator whose name is the whole of `text`, apart from a version and a remark in brackets."""
    if len(text) > _LONGEST_NAME:
        return None
    words = " ".join(re.findall(r"flux\.[12]|[^\W_]+", text.partition("(")[0].lower()))
    return next((name for name, pattern in _PATTERNS.items() if pattern.fullmatch(words)), None)


def name_of(value: object) -> str | None:
    """A tool's or signer's name as one short line, with nothing that could steer a terminal or reach a person."""
    name = value.get("name") if isinstance(value, dict) else value
    if not isinstance(name, str):
        return None
    name = " ".join("".join(c if c.isprintable() else " " for c in name[: 2 * _LONGEST_NAME]).split())
    if _PERSONAL.search(name):  # Perhaps only in a build's number, as in `Editor/25.0 (build 20230906)`.
        name = re.split(r"/| \(", name)[0] if re.match(r"[\w .-]+(/\d|\d \()", name) else ""
    return None if _PERSONAL.search(name) else name[:_LONGEST_NAME] or None
