"""Reading recipes from TOML files and from `--set`."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..errors import UsageError
from .base import Recipe, validate
from .finetune import FineTuneRecipe
from .probe import ProbeRecipe


def recipe_type(values: Mapping[str, Any]) -> type[Recipe]:
    """A `[probe]` table is what tells the two apart, in a file as in a stored record."""
    return FineTuneRecipe if values.get("probe") is None else ProbeRecipe


def stored_recipe(values: Mapping[str, Any]) -> Recipe:
    """The recipe in a checkpoint or a training record, of any release, with today's keys."""
    return recipe_type(values).from_stored(values)


def load_recipe(recipe: str, shipped: Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a recipe by name from the folder `shipped`, or from a file. Overrides have keys like `noise.epsilon`."""
    values = _read(recipe, shipped, Path(), ())
    kind = recipe_type(values)
    for dotted, value in (overrides or {}).items():
        for key in reversed(dotted.split(".")):
            value = {key: value}
        values = _merge(values, value)
    return validate(kind, values)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `key=value` into a mapping. A value is TOML, or else plain text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, as in noise.epsilon=20, not {assignment!r}.")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return overrides


def _read(recipe: str, shipped: Path, beside: Path, seen: tuple[Path, ...]) -> dict[str, Any]:
    known = {path.stem: path for path in sorted(shipped.glob("*.toml"))}
    path = known.get(recipe, beside / recipe).resolve()
    if not path.is_file():
        raise UsageError(f"There is no recipe {recipe!r}. Name a TOML file, or one of: {', '.join(known)}.")
    if path in seen:
        raise UsageError(f"The recipe {recipe} extends itself.")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"The recipe {recipe} must be TOML, saved as UTF-8: {error}") from None
    base = _read(str(values.pop("extends")), shipped, path.parent, (*seen, path)) if "extends" in values else {}
    return _merge(base, {"name": recipe if recipe in known else path.name} | values)


def _merge(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged
