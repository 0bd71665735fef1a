"""A table's cells and rows: the values that they can hold, and their conversion to text."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any, Self

from ...infra.errors import UserError


class _MissingCell(str):
    __slots__ = ()


# Pads a row that ends early. It equals "", and `is` distinguishes it from an empty cell.
MISSING_CELL = _MissingCell()


class FormattedNumber(str):
    """A workbook's number as it is displayed, with the exact `value` for weights and ids."""

    value: int | float

    def __new__(cls, text: str, value: int | float) -> Self:
        cell = super().__new__(cls, text)
        cell.value = value
        return cell


@dataclass(frozen=True, slots=True)
class UnreadableCell:
    """A workbook's cell that has no usable text. It is an error only in a column that is read."""

    cause: str


def is_null(cell: Any) -> bool:
    return cell is None or (isinstance(cell, Number) and cell != cell)


def is_blank(cells: Iterable[Any]) -> bool:
    return not any(cell is not None and str(cell).strip() for cell in cells)


def make_row_error(path: Path, row_number: int, cause: object) -> UserError:
    return UserError(f"{path}, row {row_number}: {cause}")


def normalize_column_name(cell: Any) -> str:
    return str(cell).strip().lower()


def normalize_column_names(cells: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """Return (name, value) `cells` by normalised name, omitting unnamed ones such as pandas' index."""
    row = {}
    for key, value in cells:
        name = normalize_column_name(key)
        if name in row:
            raise UserError(f"{name!r} names two columns")
        if name:
            row[name] = value
    return row


def get_cell_text(cell: Any, name: str) -> str:
    """Return the stripped text of `cell`, which error messages refer to as `name`."""
    if not isinstance(cell, str):
        if is_null(cell):
            return ""
        if isinstance(cell, UnreadableCell):
            raise UserError(f"{name} {cell.cause}")
        if not isinstance(cell, Number):
            raise UserError(f"{name} is stored as a {type(cell).__name__} ({cell!s:.60}). Store it as text")
    text = str(cell).replace("\N{NO-BREAK SPACE}", " ").strip()
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UserError(f"{name} holds half of a Unicode surrogate pair") from None
    return text
