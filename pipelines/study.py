"""`mvp study`: a grid of recipes over seeds, as a table and a plot with the paper's figures beside ours."""

from pathlib import Path
from typing import Any

from ..infra.process import raise_gc_threshold
from .config.settings import read_yaml
from .config.study_grid import list_shipped_studies, load_grid
from .preparation.recipe_resolution import load_recipe
from .records import Studied


def list_studies() -> list[dict[str, Any]]:
    return [
        {"name": name, "title": read_yaml(path)["title"]} for name, path in list_shipped_studies().items()
    ]


@raise_gc_threshold()
def study(name: str | Path, /, **overrides: Any) -> Studied:
    """Run the shipped study or YAML file `name`, with `overrides` for every cell."""
    grid = load_grid(name, overrides, load_recipe)
    # PyTorch and MLflow take seconds to import, which an error in the settings need not wait for.
    from .experiments.study_run import run_study

    return run_study(grid, overrides | {"study": name})
