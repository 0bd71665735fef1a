"""`mvp train`: builds missing features, trains, evaluates on dev and registers the best checkpoint."""

from pathlib import Path
from typing import Any

from ..infra.process import raise_gc_threshold
from .config.recipe import Recipe
from .featurization.builder import build_features
from .preparation.recipe_resolution import load_recipe
from .records import Trained


@raise_gc_threshold()
def train(recipe: str | Path | Recipe = "sample", /, **overrides: Any) -> Trained:
    """Train and register the model that `recipe` describes, with `overrides` replacing its keys."""
    recipe = load_recipe(recipe, **overrides)
    features = build_features(recipe)
    # PyTorch and MLflow take seconds to import, which an error in the input need not wait for.
    from .preparation.choice_task import prepare_choice_data
    from .preparation.task import load_recipe_backbone
    from .registration.trained_model import train_and_register

    backbone = load_recipe_backbone(recipe)
    return train_and_register(prepare_choice_data(recipe, features, backbone), backbone)
