"""A search's base recipe, its search space and the resources of a trial. See docs/search.md."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import Field, PositiveInt

from ...infra.errors import UserError
from .recipe import Recipe, read_recipe_settings
from .settings import NonEmptyText, Settings, check_keys, read_yaml

# Trials are ranked on one dev set, and the best is registered under one name.
_UNSEARCHABLE_KEYS = ("data", "answer_format", "encoding", "columns", "name")


class SearchSettings(Settings):
    space: dict[str, Any] | NonEmptyText = "auto"
    trials: PositiveInt = 8
    keep_best: PositiveInt = 1
    trials_per_device: PositiveInt | Literal["auto"] = "auto"
    trial_gpus: Annotated[float, Field(ge=0.01, le=1)] | Literal["auto"] = "auto"
    trial_cpus: PositiveInt | Literal["auto"] = "auto"


class _Range(Settings):
    low: NonEmptyText
    high: NonEmptyText
    log: bool = False


@dataclass(frozen=True)
class Search:
    base: Recipe  # Not resolved, since a trial's graph decides its views.
    space: dict[str, BaseDistribution]
    settings: SearchSettings
    resolve_recipe: Callable[[Recipe], Recipe]  # An argument, since `start_from` needs the registry.

    def build_recipe(self, values: Mapping[str, Any]) -> Recipe:
        settings = self.base.model_dump(exclude_unset=True) | dict(values)
        return self.resolve_recipe(Recipe.from_mapping(settings))

    def build_example_recipe(self) -> Recipe:
        """Return a recipe whose values all lie in the search space."""
        space: dict[str, Any] = self.space
        first_values = {key: d.choices[0] if hasattr(d, "choices") else d.low for key, d in space.items()}
        return self.build_recipe(first_values | self.get_initial_values())

    def list_values(self, key: str) -> list[Any]:
        """Return the values of `key` among the trials. Of a range, only its ends are listed."""
        distribution: Any = self.space.get(key)
        if distribution is None:
            return [getattr(self.base, key)]
        return list(getattr(distribution, "choices", None) or (distribution.low, distribution.high))

    def get_initial_values(self) -> dict[str, Any]:
        """Return the base recipe's values that lie in the search space. The first trial uses them."""
        recipe = self.base if self.base.start_from == "none" else self.build_recipe({})
        base_values = {key: getattr(recipe, key) for key in self.space}
        return {key: value for key, value in base_values.items() if _contains_value(self.space[key], value)}


def load_search(
    recipe: str | Path | Recipe, overrides: Mapping[str, Any], resolve_recipe: Callable[[Recipe], Recipe]
) -> Search:
    allowed_keys = [*Recipe.model_fields, *SearchSettings.model_fields]
    check_keys(overrides, allowed_keys)
    values = read_recipe_settings(recipe, allowed_keys) | dict(overrides)
    settings = SearchSettings.pop_from(values)
    base = Recipe.from_mapping(values)
    specs = settings.space
    if isinstance(specs, str):
        specs = _build_default_space(base) if specs == "auto" else read_yaml(Path(specs).expanduser())
    check_keys(specs, Recipe.model_fields, "In the space, ")
    space = {key: _parse_distribution(key, spec) for key, spec in specs.items() if key not in overrides}
    if not space:
        raise UserError("No key is left to search. `mvp train` runs one recipe")
    return Search(base, space, settings, resolve_recipe)


def _build_default_space(recipe: Recipe) -> dict[str, Any]:
    """Return ranges around `recipe` that keep the input, so trials share features and two layer caches."""
    prefix_length = 0 if recipe.tuning == "full" else recipe.prefix_length
    is_rate_used = {
        "learning_rate": prefix_length > 0,
        "backbone_learning_rate": recipe.tuning == "full",
        "network_learning_rate": recipe.model == "mke",
        "head_learning_rate": True,
    }
    space: dict[str, Any] = {}
    for key, is_used in is_rate_used.items():
        if is_used and (rate := getattr(recipe, key)):
            space[key] = {"low": rate / 4, "high": rate * 4, "log": True}
    if recipe.start_from != "none":  # Its weights fix the sizes.
        return space
    if prefix_length and recipe.prefix_init == "random":
        space["prefix_length"] = [(prefix_length + 1) // 2, prefix_length, prefix_length * 2]
    if prefix_length and recipe.tuned_layers != "all":
        space["tuned_layers"] = [recipe.tuned_layers, (recipe.tuned_layers * 3 + 1) // 2]
    return space


def _parse_distribution(key: str, spec: Any) -> BaseDistribution:
    def parse_value(value: Any) -> Any:
        return getattr(Recipe.from_mapping({key: value}), key)

    if key in _UNSEARCHABLE_KEYS:
        raise UserError(f"{key} cannot be searched: all trials share one dev set and one registered model")
    if isinstance(spec, list | tuple) and spec:
        return CategoricalDistribution([*dict.fromkeys(map(parse_value, spec))])
    if not (isinstance(spec, Mapping) and {"low", "high"} <= spec.keys()):
        expected = "a list such as [1, 2], or a range such as {low: 1, high: 8}"
        raise UserError(f"In the space, give {key} {expected}, not {spec!r}")
    bounds = _Range.from_mapping(spec)
    low = parse_value(bounds.low)
    high = parse_value(bounds.high)
    is_numeric = type(low) is type(high) and type(low) in (int, float)
    if not (is_numeric and low <= high and (low > 0 or not bounds.log)):
        expected = "numbers, with low at most high, and above 0 if it is logarithmic"
        raise UserError(f"The range of {key} needs {expected}, but has low={low} and high={high}")
    return (IntDistribution if isinstance(low, int) else FloatDistribution)(low, high, log=bounds.log)


def _contains_value(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return not isinstance(value, str) and distribution.low <= value <= distribution.high
