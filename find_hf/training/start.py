"""The finished model that `find-hf train --from` starts from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import UsageError
from ..methods import get_method, method_names
from ..recipes.base import Recipe, validate
from ..recipes.reading import recipe_type
from ..storage.licensing import CARD_AND_LICENCES
from ..storage.loading import load_model
from ..storage.locating import ModelName, StoredModel, resolve_model

_TRAINED_ON = ("data", "data_revision", "data_content_id", "generators", "images", "converted_from", "started_from")


@dataclass(frozen=True)
class Start:
    """A model on disk, and the name of the method that it belongs to."""

    model: StoredModel
    method: str

    @classmethod
    def locate(cls, name: ModelName) -> "Start":
        model = resolve_model(name, also=CARD_AND_LICENCES)
        kind = model.config.get("model_type")
        method = kind if kind in method_names() else (model.config.get("provenance") or {}).get("method")
        if method not in method_names():
            known = ", ".join(method_names())
            raise UsageError(f"--from takes a model of one of these methods: {known}. {model.name} is a {kind}.")
        return cls(model, str(method))

    @property
    def name(self) -> str:
        return f"local:{self.model.name}" if self.model.is_local else self.model.name

    @property
    def training_record(self) -> Mapping[str, Any]:
        """Empty if the model has no record of how its present weights were trained."""
        return self.model.records["provenance"] or {}

    def record(self) -> dict[str, Any]:
        """What the new model's training record says of it."""
        trained_on = {key: self.training_record[key] for key in _TRAINED_ON if self.training_record.get(key)}
        return {"model": self.name, "weights_sha256": self.model.sha256, **trained_on}

    def recipe(self, name: str | None, overrides: Mapping[str, Any]) -> Recipe:
        """A recipe whose `[model]` table describes this model. Of that table, only `freeze` is the recipe's."""
        method = get_method(self.method)
        recipe = method.recipe(name or self._own_recipe(), overrides)
        described = self.training_record.get("recipe", {}).get("model") or self.model.config
        values = {key: described[key] for key in recipe.model if key in described}
        if described is self.model.config:  # Where a recipe has a switch, the configuration has what it built, or None.
            values |= {key: bool(value) for key, value in values.items() if isinstance(recipe.model[key], bool)}
        values |= {key: recipe.model[key] for key in recipe.model.keys() & {"freeze"}}
        model = validate(method.options, values, prefix="model.").model_dump(mode="json")
        for key in model:
            if model[key] != recipe.model[key] and any(f"{own}.".startswith(f"model.{key}.") for own in overrides):
                raise UsageError(f"model.{key} does not apply with --from, which keeps the model as it was built.")
        return recipe.model_copy(update={"model": model})

    def load(self, recipe: Recipe) -> tuple[Any, Any]:
        method = get_method(self.method)
        model, processor = load_model(self.model)
        # Loading makes every weight trainable. What the model's constructor freezes must be frozen again.
        for name, parameter in type(model)(model.config).named_parameters():
            model.get_parameter(name).requires_grad_(parameter.requires_grad)
        if method.freeze:
            method.freeze(model, method.options(**recipe.model))
        return model, processor

    def _own_recipe(self) -> str:
        """The shipped recipe that made the model, or else the usual one if that is for the same trainer."""
        method, stored = get_method(self.method), self.training_record.get("recipe")
        if stored and (method.recipes / f"{stored['name']}.toml").is_file():
            return str(stored["name"])
        usual = method.user_recipe or method.default_recipe
        if stored and not isinstance(method.recipe(usual), recipe_type(stored)):
            raise UsageError(f"{self.name} was trained by the recipe {stored['name']}. Name a --recipe to go on with.")
        return usual
