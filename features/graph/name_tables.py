"""A reader for the table that names a graph's identifiers."""

import csv
import re
from collections.abc import Sequence, Set
from statistics import median

from ...infra.errors import UserError
from ..data.cells import get_cell_text, make_row_error
from ..data.column_names import get_column_key
from ..data.tables import HeaderError, is_delimited, iter_samples, read_table
from ..data.text_files import InputFile

_NAME_COLUMNS = ("name", "node_name", "entity_name", "label", "title", "text")
# WN18's definitions file writes "land reform" as __land_reform_NN_1.
_WORDNET_NAME = re.compile(r"__(.+)_[A-Z]{2}_\d+")
_MIN_GLOSS_WORDS = 4


def read_names(file: InputFile, identifiers: Set[str]) -> dict[str, str]:
    """Return the name that the table `file` gives to each of `identifiers` that it lists."""
    try:
        rows = _read_rows_with_header(file)
    except HeaderError as error:
        if not is_delimited(file):
            raise UserError(f"{error}. It needs the columns id and name") from None
        rows = _read_headerless_rows(file)
    # Each row starts with its name if there is a header, and otherwise the identifiers may be either column.
    column_count = min(map(len, rows), default=0)
    match_counts = [len(identifiers & {row[index] for row in rows}) for index in range(column_count)]
    id_index = match_counts.index(max(match_counts)) if match_counts else 0
    names: dict[str, str] = {}
    for row in rows if column_count > 1 else ():
        if row[id_index] in identifiers and (name := row[0 if id_index else 1]):
            names.setdefault(row[id_index], match[1] if (match := _WORDNET_NAME.fullmatch(name)) else name)
    if not names:
        raise UserError(f"{file.path} names none of the graph's identifiers, such as {min(identifiers)!r}")
    if _has_glosses([*names.values()]):
        return {identifier: name.partition(", ")[0] for identifier, name in names.items()}
    return names


def _read_rows_with_header(file: InputFile) -> list[list[str]]:
    """Return the cells of each row of `file`, with the name first."""
    header: dict[str, str] = dict.fromkeys(_NAME_COLUMNS, "name")
    if is_delimited(file):
        # "name" and "title" are concepts too, so a header must be the first row with several cells.
        first_rows = (next((cells for cells in rows if len(cells) > 1), []) for _, rows in iter_samples(file))
        if not any(map(_find_name_column, first_rows)):
            raise HeaderError(f"{file.path} has no header")
    rows = []
    for row_number, row in read_table(file, header):
        name_column = _find_name_column([*row]) or ""
        try:
            name = get_cell_text(row.get(name_column), "the name")
        except UserError as error:
            raise make_row_error(file.path, row_number, error) from None
        rows.append([name, *(str(cell).strip() for column, cell in row.items() if column != name_column)])
    return rows


def _find_name_column(columns: Sequence[str]) -> str | None:
    column_by_key = {get_column_key(column): column for column in columns}
    return next(filter(None, (column_by_key.get(get_column_key(name)) for name in _NAME_COLUMNS)), None)


def _read_headerless_rows(file: InputFile) -> list[list[str]]:
    """Return the first two cells of each row. Tab-separated lists of names use no quoting."""
    sample = "".join(file.first_lines)
    delimiter = "\t" if "\t" in sample else max(",;|", key=sample.count)
    quoting = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    try:
        records = csv.reader(file.iter_lines(), delimiter=delimiter, quoting=quoting)
        return [[cell.strip().strip('"') for cell in cells[:2]] for cells in records if len(cells) > 1]
    except csv.Error as error:
        raise UserError(f"{file.path} is not a readable table: {error}") from None


def _has_glosses(names: Sequence[str]) -> bool:
    """Return whether every name is followed by a comma and a definition, as in WN18RR's entity2text."""
    lengths = [len(name.partition(", ")[2].split()) for name in names]
    return all(lengths) and median(lengths) >= _MIN_GLOSS_WORDS
