"""`mvp features`: retrieves each pair's knowledge, validates it and stores it in Feast."""

from pathlib import Path
from typing import Any

from ..infra.process import raise_gc_threshold
from .config.recipe import Recipe
from .featurization.builder import build_features
from .preparation.recipe_resolution import load_recipe
from .records import Stored


@raise_gc_threshold()
def features(recipe: str | Path | Recipe = "sample", /, **overrides: Any) -> Stored:
    """Store the features of `recipe` with `overrides`, and log their validation as an MLflow run."""
    recipe = load_recipe(recipe, **overrides)
    result = build_features(recipe)
    # MLflow takes seconds to import, which an error in the input need not wait for.
    from ..features.store.feast_repository import get_repository_path
    from ..infra.tracking import start_run

    result.store.register()
    if result.mke:
        result.mke.store.register()
    with start_run(f"features {recipe.name}", recipe.to_mlflow_params(), result.get_lineage_tags()) as run_id:
        result.log_to_mlflow()
    return Stored(
        run_id=run_id,
        repository=str(get_repository_path()),
        feature_view=result.store.view_name,
        pairs=result.report["pairs"],
        retrieved=result.retrieved_count,
        coverage=result.report["coverage"],
        near_duplicates=result.report["near_duplicates"],
        **{key: result.mke.report[key] for key in ("images", "image_coverage") if result.mke},
    )
