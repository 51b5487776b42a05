"""What a card is about, a model or a recipe, and which stored results are its own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from find_hf.errors import UsageError
from find_hf.methods import get_method
from find_hf.storage import resolve_model

from ..analysis.boards import measure
from ..analysis.cells import Cell
from ..analysis.published import published_row
from ..report.left_out import read_record
from ..run.results import Result, read_results
from .cards import Card


def card_of_model(model: str, sources: Sequence[Path]) -> Card:
    """Records that were made for other weights, as before further training, do not reach the card."""
    stored, results = resolve_model(model), read_results(*sources)
    own = [result for result in results if result.header.detector.weights_sha256 == stored.sha256]
    if not own:
        named = ", ".join(map(str, sources))
        raise UsageError(f"{named} has no results for these weights. Test them with find-bench run --model.")
    record, calibration = stored.records["provenance"] or {}, stored.records["calibration"]
    if "data_revision" not in record:
        record = {}
    # Estimates hold for the operating point that training set, and not for one that `calibrate` set later.
    as_trained = record and "precision" not in (calibration or {})
    estimates = filter(None, (read_record(source if source.is_dir() else source.parent) for source in sources))
    return Card(
        _name(record) if record and stored.is_local else stored.name,
        record,
        _with_controls(own, results),
        base_model=(stored.config.get("backbone_source") or {}).get("repo"),
        calibration=calibration,
        left_out=next((e for e in estimates if as_trained and e["settings"].items() <= record.items()), None),
    )


def card_of_recipe(method_name: str, name: str | None, overrides: Mapping[str, Any], sources: Sequence[Path]) -> Card:
    method, results = get_method(method_name), read_results(*sources)
    recipe = method.recipe(name, overrides)

    def follows_it(result: Result) -> bool:
        detector = result.header.detector
        record = detector.training_record or {}
        same_method = detector.kind == "method" and record.get("method") == method_name
        return same_method and method.recorded_recipe(record) == recipe

    record = {"method": method_name, "recipe": recipe.model_dump(mode="json")}
    cells = _with_controls(list(filter(follows_it, results)), results)
    return Card(_name(record), record, cells, paper=published_row(record) if name == "paper" else None)


def _name(record: Mapping[str, Any]) -> str:
    return f"{record['method']} ({record['recipe']['name']})"


def _with_controls(own: list[Result], results: list[Result]) -> list[Cell]:
    tested = {result.header.data_revision for result in own}
    controls = [r for r in results if r.header.detector.kind == "control" and r.header.data_revision in tested]
    return measure([*own, *controls])
