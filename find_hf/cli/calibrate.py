import json
import logging
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import ImageError, UsageError, one_line
from ..storage.licensing import CARD_AND_LICENCES
from ..storage.locating import resolve_model
from ..storage.saving import check_model_output
from . import common

if TYPE_CHECKING:
    from ..scoring.detector import Detector
    from ..sources.items import Item

logger = logging.getLogger(__name__)
# Keeps the photograph that sets the operating point below it when the logits are rounded.
_CLEARANCE = 1e-5


def calibrate(
    photographs: Annotated[list[str], typer.Argument(metavar="PATH...", help="Real photographs like yours.")],
    output: Annotated[Path, typer.Option(help="The folder for the recalibrated model.")],
    model: common.Model = "default",
    false_alarms: Annotated[
        str, typer.Option(metavar="RATE", help="The share of photographs that may be flagged, as 0.01 or 1%.")
    ] = "1%",
    generated: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Generated images, to see how many are still caught.")
    ] = None,
    precision: common.Precision = "auto",
    device: common.Device = "auto",
    generated_label: common.GeneratedLabel = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Set a model's operating point on your own photographs, which it must not have been trained on."""
    rate = _parse_rate(false_alarms)
    check_model_output(output, overwrite)

    import numpy as np
    from scipy.stats import beta

    from ..scoring.calibration import move_operating_point, operating_point, photographs_needed
    from ..scoring.detector import Detector
    from ..sources.scan import Scan
    from ..storage.exporting import export_model
    from ..storage.loading import load_model

    def require(count: int, what: str) -> None:
        if count < photographs_needed(rate):
            raise UsageError(
                f"Too few photographs: a false-alarm rate of {100 * rate:g}% needs at least "
                f"{photographs_needed(rate)}, and there are {count} {what}. Add more, or raise --false-alarms."
            )

    items = Scan(photographs).items()
    require(len(first := list(islice(items, photographs_needed(rate)))), "files")
    others = Scan(generated).items() if generated else ()
    stored = resolve_model(model, also=CARD_AND_LICENCES)
    detector = Detector.load(
        stored, device=device, precision=precision, generated_label=generated_label, pixels_only=True, first_only=True
    )
    margins = np.array(_margins(detector, chain(first, items)))
    require(len(margins), "different ones that can be judged")
    fakes = np.array(_margins(detector, others) if generated else [])
    if generated and not len(fakes):
        raise UsageError("None of the --generated images can be judged.")

    point = operating_point(margins, rate)
    rank = int((margins >= point).sum())
    record = {"false_alarms": rate, "photographs": len(margins), "precision": detector.runtime.precision}
    network, processor = load_model(stored)
    move_operating_point(network, detector.generated, point + _CLEARANCE, **record)
    export_model(network, processor, output, "transformers", overwrite=overwrite, source=stored, change="recalibrated")
    upper = float(beta.ppf(0.95, rank, len(margins) + 1 - rank))
    logger.info("With 95%% confidence, at most %.1f%% of such photographs will be flagged.", 100 * upper)
    counts = {"flagged_before": int((margins > 0).sum()), "flagged_now": int((margins > point + _CLEARANCE).sum())}
    if generated:
        before, now = (int((fakes > threshold).sum()) for threshold in (0, point + _CLEARANCE))
        logger.info("Of %d generated images, it now catches %d. It caught %d before.", len(fakes), now, before)
        counts |= {"generated": len(fakes), "caught_before": before, "caught_now": now}
    print(json.dumps({"model": str(output), **record, "false_alarms_upper": upper, **counts}))


def _margins(detector: "Detector", items: Iterable["Item"]) -> list[float]:
    from tqdm import tqdm

    found = {}  # By pixels, since copies of one picture are one piece of evidence.
    for item, result in tqdm(detector.examine(items), unit=" images"):
        if isinstance(result, ImageError):
            logger.warning("Left out %s: %s", one_line(item.address), result)
        elif result.prepared.reason:
            logger.warning("Left out %s: %s", one_line(item.address), result.prepared.reason)
        else:
            found[hash(tuple(array.tobytes() for array in result.prepared.inputs.values()))] = result.assessment.margin
    return list(found.values())


def _parse_rate(text: str) -> float:
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 0.5:
        raise UsageError(f"--false-alarms takes a share above 0 and below one half, as 0.01 or 1%, not {text!r}.")
    return rate
