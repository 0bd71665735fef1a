"""`mvp pretrain`: runs MKE's self-supervised stage, on the training questions or on a text file."""

from pathlib import Path
from typing import Any

from ..infra.errors import UserError
from ..infra.process import raise_gc_threshold
from .config.recipe import Recipe
from .featurization.builder import load_recipe_graph
from .featurization.selection import select_dataset, select_text_lines
from .preparation.recipe_resolution import load_recipe
from .records import Pretrained


@raise_gc_threshold()
def pretrain(
    recipe: str | Path | Recipe = "mke-sample", /, *, text: str | Path | None = None, **overrides: Any
) -> Pretrained:
    """Pre-train on the lines of `text`, or on `recipe`'s questions. The result's `uri` is a `start_from`."""
    if text and "data" in overrides:
        raise UserError("Give data= for questions or text= for a file of text, not both")
    overrides |= {"model": "mke", "cache": False} | ({"data": text} if text else {})
    recipe = load_recipe(recipe, **overrides)
    dataset = select_text_lines(recipe) if text else select_dataset(recipe).selected
    graph = load_recipe_graph(recipe)
    # PyTorch and MLflow take seconds to import, which an error in the input need not wait for.
    from .training.pretraining import run_pretraining

    return run_pretraining(recipe, graph, dataset)
