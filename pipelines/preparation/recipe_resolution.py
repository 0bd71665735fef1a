"""Completes a recipe with its defaults, and with the settings of the model that it starts from."""

from pathlib import Path
from typing import Any

from ...infra.errors import UserError
from ..config.mke_settings import MkeSettings
from ..config.recipe import Recipe, read_recipe_settings


def load_recipe(recipe: str | Path | Recipe = "sample", /, **overrides: Any) -> Recipe:
    """Return the resolved `recipe`, which is a shipped recipe's name, a YAML file or a `Recipe`."""
    settings = read_recipe_settings(recipe, Recipe.model_fields) | overrides
    recipe = resolve_recipe(Recipe.from_mapping(settings))
    mke_keys = settings.keys() & MkeSettings.model_fields
    if mke_keys and recipe.model != "mke" and "model" not in settings:
        raise UserError(f"{min(mke_keys)} is a setting of MKE. Use the recipe mke, or add model=mke")
    return recipe


def resolve_recipe(recipe: Recipe) -> Recipe:
    if recipe.start_from != "none":
        # It imports PyTorch and MLflow, which take seconds.
        from .warm_start import inherit_settings

        recipe = inherit_settings(recipe)
    return recipe.fill_defaults()
