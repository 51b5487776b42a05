"""The two classes, and the names under which folders, data sets and other models know them."""

import re

REAL, GENERATED = 0, 1
LABEL_NAMES = ("real", "generated")
UNCERTAIN = "uncertain"
THRESHOLD = 0.5

_REAL_NAMES = ("real", "reals", "nature", "natural", "authentic", "genuine", "human", "hum", "realism")
_GENERATED_NAMES = ("generated", "fake", "fakes", "ai", "aigenerated", "aigc", "artificial", "synthetic", "deepfake")
_BY_NAME = dict.fromkeys(_REAL_NAMES, REAL) | dict.fromkeys(_GENERATED_NAMES, GENERATED)

NAMING_HELP = (
    "Classes are read by name: real, nature or 0_real for photographs; fake, ai, generated or 1_fake otherwise."
)


def label_from_name(name: str) -> int | None:
    """The class that a name stands for. A leading number, as in `1_fake`, only sorts folders and is ignored."""
    return _BY_NAME.get(re.sub(r"^\d+|[\s_.-]|images?$", "", name.lower()))


def verdict(score: float) -> str:
    return LABEL_NAMES[score > THRESHOLD]
