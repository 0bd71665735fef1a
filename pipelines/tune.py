"""`mvp tune`: searches over a recipe's keys with Ray Tune, and registers the best trial."""

from pathlib import Path
from typing import Any

from ..infra.process import raise_gc_threshold
from .config.recipe import Recipe
from .config.search_space import load_search
from .featurization.builder import build_driver_features
from .preparation.recipe_resolution import resolve_recipe
from .records import Tuned


@raise_gc_threshold()
def tune(recipe: str | Path | Recipe = "sample", /, **overrides: Any) -> Tuned:
    """Search around `recipe`. Return `train`'s record of the best trial, its `settings` and all `trials`."""
    search = load_search(recipe, overrides, resolve_recipe)
    # Before Ray starts, so that bad input stops here. Trials with another graph or subset build their own.
    features = build_driver_features(search.build_example_recipe())
    # Ray, PyTorch and MLflow take seconds to import, which an error in the input need not wait for.
    from .tuning.search_run import run_search

    return run_search(search, features)
