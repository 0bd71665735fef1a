"""Reads the table that gives other names to a graph's concepts."""

from pathlib import Path

from ...infra.console import get_logger
from ...infra.errors import UserError
from ..data.cells import get_cell_text, make_row_error
from ..data.tables import read_rows
from .entities import EntityLinker
from .graph import Graph

logger = get_logger(__name__)

_NAME_COLUMNS = ("name", "entity", "concept")


def read_aliases(path: Path, graph: Graph, encoding: str) -> list[tuple[str, str]]:
    """Return the sorted (alias, name) rows of the table at `path`. At least one name must be in `graph`."""
    aliases = set()
    for row_number, row in read_rows(path, ["alias"], encoding=encoding):
        others = [column for column in row if column != "alias"]
        try:
            if len(columns := [column for column in _NAME_COLUMNS if column in row] or others) != 1:
                raise UserError(
                    f"it needs the columns 'alias' and 'name', and has {', '.join(map(repr, row))}"
                )
            alias, name = (get_cell_text(row.get(column), column) for column in ("alias", *columns))
            if alias and not name:
                raise UserError(f"the alias {alias!r} has no {columns[0]}")
        except UserError as error:
            raise make_row_error(path, row_number, error) from None
        if alias:
            aliases.add((alias, name))
    names = sorted({name for _, name in aliases})
    resolved = EntityLinker(graph).resolve_names(names)
    unknown = [name for name, concepts in zip(names, resolved, strict=True) if not concepts]
    if len(unknown) == len(names):
        raise UserError(f"{path}: no alias has a name that is a concept of the graph")
    if unknown:
        logger.warning(f"{path}: the graph lacks {len(unknown):,} of the names, such as {unknown[0]!r}")
    return sorted(aliases)
