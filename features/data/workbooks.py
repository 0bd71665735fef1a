"""A reader for xlsx workbooks that returns cells as a spreadsheet program displays them."""

import datetime
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import wolfxl
from wolfxl.utils.escape import unescape
from xlfmt import format_value

from ...infra.errors import UserError
from .cells import FormattedNumber, UnreadableCell
from .text_files import check_file_size, read_bytes

# Row number -> column number -> cell. Sparse, so that memory does not depend on the largest index.
Sheet = dict[int, dict[int, Any]]

# Excel's formats for what it converts to a date on entry: 1/2 becomes 2-Jan, and 3/45 becomes Mar-45.
_CONVERTED_DATE_FORMATS = ("d-mmm", "mmm-yy")
# Built-in formats whose display follows the reader's locale. ISO 8601 is the same for everyone.
_LOCALE_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_UNCOMPUTED_CAUSE = "was never computed. Save the workbook from a spreadsheet program"
_ERROR_VALUES = ("#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A", "#SPILL!", "#CALC!")


def read_sheets(path: Path) -> dict[str, Sheet]:
    """Return the non-empty cells of each worksheet in the workbook at `path`, by sheet name."""
    data = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_file_size(path, sum(member.file_size for member in archive.infolist()), len(data))
        with closing(wolfxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
            is_1904 = book.epoch.year == 1904
            needs_calculation = _needs_calculation(data)
            return {sheet.title: _read_sheet(sheet, needs_calculation, is_1904) for sheet in book.worksheets}
    except UserError:
        raise
    except Exception as error:  # The ZIP, XML and Rust layers have no exception class in common.
        raise UserError(f"{path} is not a readable workbook: {error}") from error


def iter_records(sheet: Sheet) -> Iterator[tuple[int, list[Any]]]:
    """Yield the number and the cells of each row of `sheet`, from column A to its last non-empty cell."""
    for row_number, cells in sorted(sheet.items()):
        yield row_number, [cells.get(column, "") for column in range(1, max(cells) + 1)]


def _needs_calculation(data: bytes) -> bool:
    """Return whether the workbook `data` is flagged as having formulas without results."""
    # Libraries set the flag, and Excel clears it.
    # wolfxl's `calculation` reports the flag as set in a workbook that has no <calcPr>.
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))


def _read_sheet(worksheet: Any, needs_calculation: bool, is_1904: bool) -> Sheet:
    records = worksheet.iter_cell_records(
        data_only=False,
        include_cached_formula_value=True,
        include_extended_format=False,
        include_style_id=False,
    )
    sheet: Sheet = defaultdict(dict)
    formulas_without_result = {}
    for record in records:
        is_formula = record["data_type"] == "formula"
        value = record.get("cached_value" if is_formula else "value")
        if is_formula and value in (None, 0) and needs_calculation:  # XlsxWriter stores 0 as a placeholder.
            cell = _make_formula_error(record, _UNCOMPUTED_CAUSE)
        elif is_formula and value is None:
            formulas_without_result[record["row"], record["column"]] = record
            continue
        elif is_formula and value in _ERROR_VALUES:
            cell = _make_formula_error(record, f"gives {value}. Fix it")
        else:
            cell = _format_cell(value, record.get("number_format"), is_1904)
        if not isinstance(cell, str) or cell.strip():
            sheet[record["row"]][record["column"]] = cell
    empty_results = _find_empty_results(worksheet, formulas_without_result)
    for (row_number, column), record in formulas_without_result.items():
        if (row_number, column) not in empty_results:
            sheet[row_number][column] = _make_formula_error(record, _UNCOMPUTED_CAUSE)
    _fill_merged_cells(sheet, worksheet.merged_cells.ranges)
    return dict(sheet)


def _make_formula_error(record: dict[str, Any], cause: str) -> UnreadableCell:
    formula = f"{record['coordinate']}: {record['value']:.60}"
    return UnreadableCell(f"is a formula ({formula}) that {cause}, or store the cell as text")


def _find_empty_results(worksheet: Any, positions: Collection[tuple[int, int]]) -> set[tuple[int, int]]:
    """Return those (row, column) `positions` whose formula was computed and gave "".

    Only the slower, dense reader has the result's type, which distinguishes these from uncomputed formulas.
    """
    if not positions:
        return set()
    columns_by_row = defaultdict(list)
    for row_number, column in positions:
        columns_by_row[row_number].append(column)
    first_row = min(columns_by_row)
    rows = worksheet.iter_rows(first_row, max(columns_by_row), 1, max(column for _, column in positions))
    return {
        (row_number, column)
        for row_number, row in enumerate(rows, first_row)
        for column in columns_by_row.get(row_number, ())
        if row[column - 1].data_type == "str"
    }


def _format_cell(value: Any, number_format: str | None, is_1904: bool) -> Any:
    if value is None or isinstance(value, str):
        return unescape(value) if value and "_x" in value else value or ""
    if isinstance(value, bool):
        return str(format_value(value))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int | float) and (number_format or "General").lower() in ("general", "@"):
        # Excel keeps 15 significant digits. Its General format shows fewer only to fit the column.
        rounded = value if isinstance(value, int) else float(f"{value:.15g}")
        return value if rounded == value else FormattedNumber(f"{rounded:.15g}", value)
    number_format = number_format or "yyyy-mm-dd"
    text = format_value(value, _LOCALE_FORMATS.get(number_format, number_format), date1904=is_1904)
    # Formats pad with spaces to align a column.
    text = " ".join(text.split())
    if isinstance(value, datetime.date) and number_format in _CONVERTED_DATE_FORMATS:
        return UnreadableCell(
            f"is stored as a date ({text}), as a spreadsheet does with a fraction or a range. "
            "Store it as text"
        )
    if isinstance(value, int | float):
        # A format may hide its value, as ";;;" does for an answer key.
        return FormattedNumber(text, value) if text else value
    return text


def _fill_merged_cells(sheet: Sheet, merged_ranges: Any) -> None:
    """Copy the value of each of `merged_ranges` down its first column, into non-empty rows of `sheet`."""
    last_row = max(sheet, default=0)
    for merged in merged_ranges:
        cell = sheet.get(merged.min_row, {}).get(merged.min_col)
        if cell is None:
            continue
        for row_number in range(merged.min_row + 1, min(merged.max_row, last_row) + 1):
            if row_number in sheet:
                sheet[row_number][merged.min_col] = cell
