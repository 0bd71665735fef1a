"""`mvp update`: registers a model's weights again with a new graph."""

from pathlib import Path

from ..features.graph.graph import load_graph
from ..infra.errors import UserError
from ..infra.process import raise_gc_threshold
from .config.recipe import Recipe
from .records import Updated


@raise_gc_threshold()
def update(
    model: str,
    *,
    graph: str | Path | None = None,
    aliases: str | Path | None = None,
    name: str | None = None,
    encoding: str = "auto",
    columns: str = "auto",
    names: str | Path = "auto",
    device: str = "auto",
    backbone: str | None = None,
) -> Updated:
    """Register `model` with `graph` as a version of `name`, by default its own. It keeps its `aliases`."""
    settings = {
        "graph": graph,
        "aliases": aliases,
        "name": name,
        "encoding": encoding,
        "columns": columns,
        "names": names,
    }
    recipe = Recipe.from_mapping({key: value for key, value in settings.items() if value}).fill_defaults()
    if not (graph and (new_graph := load_graph(recipe.graph, encoding, recipe.columns, recipe.names))):
        raise UserError("Give the whole new graph as graph=FILE")
    # PyTorch and MLflow take seconds to import, which an error in the graph need not wait for.
    from .registration.graph_update import register_update

    new_aliases = recipe.aliases if aliases else None
    return register_update(model, new_graph, recipe, new_aliases, name, encoding, device, backbone)
