"""One verdict from several pictures, without more false alarms than one picture gives.

Pictures are known by their place in `Prepared.pictures`. Frames that look alike are one *scene*, and count once.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

import numpy as np

from ..labels import GENERATED, LABEL_NAMES, UNCERTAIN
from .assessment import Assessment, Part, from_pixels, with_framing
from .preparing import Prepared

Margins = Mapping[int, float]
Curve = Mapping[str, float] | None

FIRST_FRAMES = 4
# A margin further from 0 than this is clear.
CLEAR = 1.0
# If margins are calibrated log odds, a real picture passes ln(n) about 1/n as often as 0. The default detector's
# held-out margins need this factor on ln(n).
SAFETY = 1.3
# A file is uncertain from evidence that real files of its size show about this many times as often as they are flagged.
DOUBT = 8


def first_wanted(prepared: Prepared) -> list[int]:
    """The main picture, every panel, and a few frames from start to end."""
    frames = _frames(prepared)
    spread = np.linspace(0, len(frames) - 1, min(FIRST_FRAMES, len(frames))).round().astype(int)
    later = set(frames) - {frames[place] for place in spread}
    return [number for number in range(len(prepared.pictures)) if number not in later]


def still_wanted(prepared: Prepared, margins: Margins) -> list[int]:
    """Nothing if all frames so far are clearly generated. Otherwise those of each scene that is not clear yet."""
    frames, pictures = _frames(prepared), prepared.pictures
    if all(margins[number] > CLEAR and _counts(pictures[number]) for number in frames if number in margins):
        return []
    clear = {scene for scene, own in _scenes(prepared, margins).items() if min(own) > CLEAR or max(own) < -CLEAR}
    return [number for number in frames if number not in margins and pictures[number].scene not in clear]


def judge(prepared: Prepared, margins: Margins, curve: Curve) -> Assessment:
    pictures = prepared.pictures
    alone = {
        number: with_framing(from_pixels(margin, curve, pictures[number].reason), pictures[number].framing)
        for number, margin in sorted(margins.items())
    }
    parts = tuple(
        Part(found.margin, found.label, place.region, place.time, place.page)
        for number, found in alone.items()
        if (place := pictures[number].place)
    )
    found, scenes = alone[0], list(_scenes(prepared, margins).values())
    if prepared.is_video:  # The curve was not fitted on videos, so they get no probability.
        together = fmean(map(fmean, scenes or [list(margins.values())]))
        found = Assessment(together, reason=from_pixels(together, curve, None if scenes else found.reason).reason)
    found = replace(found, parts=parts)
    if len(pictures) > 1 and scenes:
        found = _with_scenes(found, scenes, curve, prepared.is_video or _counts(prepared))
    if prepared.unread and found.label != LABEL_NAMES[GENERATED]:
        found = replace(found, reason=prepared.unread, probability=None, prior=None)
    return replace(found, unread=prepared.unread)


def is_flagged(scenes: np.ndarray, curve: Curve) -> np.ndarray:
    """For margins along the last axis: over 2 in 3 are flagged, or one is too high for that many real ones."""
    count = scenes.shape[-1]
    is_most = 3 * (scenes > _bar(1, curve)).sum(-1) > 2 * count
    return np.asarray(is_most | (scenes.max(-1) > _bar(count**SAFETY, curve)))


def _bar(rarity: float, curve: Curve) -> float:
    """The margin that a real picture passes `rarity` times less often than it is flagged. It takes a calibration."""
    if not curve or curve["slope"] <= 0:
        return 0 if rarity <= 1 else math.inf
    return (max(-curve["intercept"], 0) + math.log(max(rarity, 1))) / curve["slope"]


def _with_scenes(found: Assessment, scenes: list[list[float]], curve: Curve, main_counts: bool) -> Assessment:
    is_generated = found.label == LABEL_NAMES[GENERATED]
    by_part = replace(found, basis="part", reason=None, probability=None, prior=None)
    if is_flagged(np.array(list(map(fmean, scenes))), curve):
        return found if is_generated else by_part
    highest, rarity = np.array(list(map(max, scenes))), len(scenes) / DOUBT
    flagged = int((highest > _bar(1, curve)).sum())
    if is_generated or flagged > rarity or (flagged and (not curve or highest.max() > _bar(rarity, curve))):
        reason = "mixed: some of it looks generated, but too little or too weakly for a file of so many pictures"
        return replace(by_part, reason=reason)
    chance = (replace(part, label=UNCERTAIN) if part.margin > 0 else part for part in found.parts)
    return replace(found if main_counts else by_part, parts=tuple(chance))


def _frames(prepared: Prepared) -> list[int]:
    return [number for number, picture in enumerate(prepared.pictures) if picture.place and not picture.place.region]


def _counts(picture: Prepared) -> bool:
    return not (picture.reason or picture.framing.bare)


def _scenes(prepared: Prepared, margins: Margins) -> dict[int, list[float]]:
    scenes = defaultdict(list)
    for number, margin in margins.items():
        if _counts(picture := prepared.pictures[number]):
            scenes[picture.scene].append(margin)
    return scenes
