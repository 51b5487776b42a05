"""What one name says: whether it is a generator's, a split's or an object category's."""

import re
from collections.abc import Sequence

# In the order of the paper's tables, each with the names of its folders in the layouts in use.
GENIMAGE = {
    "midjourney": ("imagenet_midjourney", "midjourney_imagenet"),
    "sd14": ("stable_diffusion_v_1_4", "imagenet_ai_0419_sdv4", "sdv4_imagenet", "sdv4", "sdv1.4"),
    "sd15": ("stable_diffusion_v_1_5", "imagenet_ai_0424_sdv5", "sdv5_imagenet", "sdv5", "sdv1.5"),
    "adm": ("imagenet_ai_0508_adm", "adm_imagenet"),
    "glide": ("imagenet_glide", "glide_imagenet"),
    "wukong": ("imagenet_ai_0424_wukong", "wukong_imagenet"),
    "vqdm": ("imagenet_ai_0419_vqdm", "vqdm_imagenet"),
    "biggan": ("imagenet_ai_0419_biggan", "biggan_imagenet"),
}
UNSPLIT = ""
# The split of images that lie beside a training split and name none. They may be a test set, so they only ever are one.
APART = "apart"
# The generator of real images that belong to none, and so to all.
SHARED = ""
EXTRA_PHOTOS = "extra photographs"

_SPLIT = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id|idation)?)"
    r"|(?P<test>test(?:ing|s)?|(?:comp|public)?eval(?:uation)?|h[eo]ldout))(?:set|data|split|images)?\d*"
)
# The twenty object categories of ForenSynths' ProGAN images, but for the twentieth, which is `train`.
PROGAN_CATEGORIES = re.compile(
    "airplane|bicycle|bird|boat|bottle|bus|car|cat|chair|cow|diningtable|dog|horse|motorbike|person|pottedplant"
    "|sheep|sofa|tvmonitor"
)
_CATEGORY = re.compile(
    rf"(?:{PROGAN_CATEGORIES.pattern}"
    r"|apple|orange|summer|winter|zebra|bedroom|bridge|church|churchoutdoor|classroom|kitchen"
    r"|livingroom|tower|animal|building|face|flower|food|indoor|landscape|object|outdoor|people|portrait|scene|vehicle"
    r")(?:e?s)?|n\d{8}"
)
_GENERATOR_FAMILY = re.compile(r"gan(?:\d|xl|$)|^sd|diffusion|flux|dalle|midjourney|firefly|imagen\d?$|^ldm|gptimage")


def _squeeze(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


_GENERATORS = {_squeeze(alias): name for name, aliases in GENIMAGE.items() for alias in (name, *aliases)}


def known_generator(names: Sequence[str]) -> str | None:
    """The short name of the last GenImage generator among these names."""
    return next((_GENERATORS[_squeeze(name)] for name in reversed(names) if _squeeze(name) in _GENERATORS), None)


def generator_name(name: str) -> str:
    return known_generator([name]) or name


def names_no_generator(name: str) -> bool:
    """What people write as the generator of a real image."""
    return _squeeze(name) in ("", "none", "na", "nan", "null")


def looks_like_generator(name: str) -> bool:
    return bool(known_generator([name]) or _GENERATOR_FAMILY.search(_squeeze(name)))


def is_category(name: str) -> bool:
    return bool(_CATEGORY.fullmatch(_squeeze(name)))


def table_order(generator: str) -> tuple[int, str]:
    """GenImage's subsets in the order of the paper's tables, then the others by name."""
    return (list(GENIMAGE).index(generator) if generator in GENIMAGE else len(GENIMAGE), generator)


def split_named(name: str) -> str:
    """`train`, `val` or `test`, also for names such as `testing`, `eval` and `train2017`."""
    match = _SPLIT.fullmatch(_squeeze(name))
    return str(match.lastgroup) if match else UNSPLIT


def split_in(names: Sequence[str]) -> str:
    """The last split among these names. Nothing inside a test or validation split is for training."""
    splits = [split for split in map(split_named, reversed(names)) if split]
    return next((split for split in splits if split != "train"), "train" if splits else UNSPLIT)


def words_of(name: str) -> list[str]:
    return re.split(r"[-_. ]", name)


def printable(name: str) -> str:
    """A file name as valid UTF-8, whichever bytes it has on disk."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
