"""Readers that yield numbered rows from CSV, TSV, xlsx, JSON and Parquet files."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import Any

from ...infra.console import get_logger
from ...infra.errors import UserError
from .cells import MISSING_CELL, is_blank, make_row_error, normalize_column_name, normalize_column_names
from .column_names import get_column_key
from .json_files import iter_json_records
from .text_files import InputFile, read_bytes

logger = get_logger(__name__)

NumberedRows = Iterator[tuple[int, dict[str, Any]]]
# The role of each column key that marks the header row.
_Header = Mapping[str, str]

_DELIMITERS = ",\t;|"
# Below this row, a cell that reads "head" or "question" is data.
MAX_HEADER_ROW = 30
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')


class HeaderError(UserError):
    """No row of a table has an expected column. `names` are those of its most likely header."""

    names: Sequence[str] = ()


def read_rows(path: Path, header: Collection[str], *, encoding: str = "auto") -> NumberedRows:
    """Yield each row of `path` as its number in an editor and its cells by lower-case column name.

    `header` holds the names that mark the header row. Rows above that one, and empty rows, are skipped.
    """
    return read_table(InputFile(path, encoding), {name: name for name in header})


def read_table(file: InputFile, header: Mapping[str, str], record_keys: Collection[str] = ()) -> NumberedRows:
    """Yield the rows of `file` as `read_rows` does. The header is the row with most roles in `header`.

    A JSON object that has all the `record_keys` is a row too.
    """
    header = {get_column_key(name): role for name, role in header.items()}
    reader = _get_reader(file)
    return _read_json(file, header, record_keys) if reader is _read_json else reader(file, header)


def read_headerless_rows(file: InputFile, names: Sequence[str], delimiter: str) -> NumberedRows:
    """Yield the rows of the headerless `file`, with `names` as the column names."""
    records = _iter_delimited_records(file.path, file.iter_lines(), delimiter, 1)
    # The unnamed last column allows a trailing delimiter.
    return _name_cells(file.path, chain([(0, [*names, ""])], records), names[:1])


def is_delimited(file: InputFile) -> bool:
    return _get_reader(file) is _read_delimited


def iter_samples(file: InputFile) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield each delimiter with the first non-empty records that it splits `file` into, if there are any."""
    for delimiter in _DELIMITERS:
        try:
            reader = csv.reader(file.first_lines, delimiter=delimiter, skipinitialspace=True)
            records = [cells for cells in reader if not is_blank(cells)]
        except csv.Error:
            continue
        if records:
            yield delimiter, records


def get_format_suffix(path: Path) -> str:
    return _split_file_name(path)[1]


def report_ignored_columns(path: Path, names: Collection[str]) -> None:
    if names:
        logger.warning(f"{path}: ignoring the column{'s' * (len(names) > 1)} {', '.join(map(repr, names))}")


def is_table(path: Path) -> bool:
    return path.is_file() and _split_file_name(path)[1] in _READERS


def get_table_stem(path: Path) -> str:
    """Return the file name of `path` without its format and compression suffixes."""
    return _split_file_name(path)[0]


def _get_reader(file: InputFile) -> Callable[[InputFile, _Header], NumberedRows]:
    path = file.path
    reader = _READERS.get(get_format_suffix(path))
    if path.is_dir():
        raise UserError(f"{path} is a directory, not a file")
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if reader is None:
        raise UserError(f"{path}: a table's name must end in one of {', '.join(_READERS)}")
    # RACE publishes JSON in .txt files.
    return _read_json if reader is _read_delimited and _JSON_START.match(file.utf8) else reader


def _split_file_name(path: Path) -> tuple[str, str]:
    uncompressed = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return uncompressed.stem, uncompressed.suffix.lower()


def _make_header_error(location: object, header: _Header, rows: Iterable[Iterable[Any]]) -> HeaderError:
    """Return the error for a table whose first `rows` lack the `header`."""
    roles = ", ".join(dict.fromkeys(header.values()))
    error = HeaderError(f"{location} has no header that names any of these columns: {roles}")
    candidates = [[*filter(None, map(normalize_column_name, cells))] for cells in rows]
    # A title has far fewer cells than the table, and a header may lack only a few.
    max_count = max(map(len, candidates), default=0)
    error.names = next((names for names in candidates if 2 * len(names) > max_count), [])
    return error


def _score_header(cells: Iterable[Any], header: _Header) -> tuple[int, bool]:
    keys = {get_column_key(str(cell)) for cell in cells} - {""}
    # A title may equal a column name, but it is the only cell in its row.
    return len({header[key] for key in keys if key in header}), len(keys) > 1


def _name_cells(
    path: Path, records: Iterator[tuple[int, list[Any]]], header: Collection[str], padding: str = MISSING_CELL
) -> NumberedRows:
    """Yield `records` keyed by the column names in the first one. `padding` fills a short record."""
    row_number, titles = next(records)
    column_indices, column_count, unnamed_indices = _parse_header(path, row_number, titles)
    for row_number, cells in records:
        if is_blank(cells):
            continue
        # Concatenated files repeat their header, possibly with other columns or in another order.
        if _is_header(cells, column_indices, header):
            titles = cells
            column_indices, column_count, unnamed_indices = _parse_header(path, row_number, titles)
            continue
        if len(cells) > column_count and (len(cells) > len(titles) or not is_blank(cells[column_count:])):
            cause = f"it has more cells than the header's {column_count}"
            raise make_row_error(path, row_number, f"{cause}. Does a cell with a separator lack quotes?")
        cells += [padding] * (column_count - len(cells))
        for index in sorted(unnamed_indices):
            if not is_blank([cells[index]]):
                logger.warning(f"{path}: ignoring column {index + 1}, which has no name")
                unnamed_indices.remove(index)
        yield row_number, {name: cells[index] for name, index in column_indices.items()}


def _parse_header(path: Path, row_number: int, titles: Sequence[Any]) -> tuple[dict[str, int], int, set[int]]:
    """Return the column indices of `titles` by name, the column count, and the unnamed columns' indices."""
    try:
        column_indices = normalize_column_names((title, index) for index, title in enumerate(titles))
    except UserError as error:
        raise make_row_error(path, row_number, error) from None
    column_count = max(column_indices.values()) + 1
    # An unnamed first column is a row index.
    return column_indices, column_count, set(range(1, column_count)).difference(column_indices.values())


def _is_header(cells: Sequence[Any], names: Collection[str], header: Collection[str]) -> bool:
    # Two cells rule out nearly every row, which keeps large files fast.
    if len(cells) < 2 or not (
        str(cells[0]).strip().lower() in names or str(cells[1]).strip().lower() in names
    ):
        return len(cells) == len(names) == 1 and normalize_column_name(cells[0]) in names
    shared_names = {*map(normalize_column_name, cells)}.intersection(names)
    # "head,Antonym,tail" is an edge, so two shared names are not enough.
    return len(shared_names) >= min(len(names), 3) and any(
        get_column_key(name) in header for name in shared_names
    )


def _read_delimited(file: InputFile, header: _Header) -> NumberedRows:
    path = file.path
    first_lines = file.first_lines[:MAX_HEADER_ROW]
    if is_blank(first_lines):
        raise UserError(f"{path} is empty")
    # The separator is the one that splits the header into the expected names.
    candidates = {
        (index, delimiter): cells
        for index, line in enumerate(first_lines)
        for delimiter in _DELIMITERS
        for cells in csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
    }
    scores = {key: _score_header(cells, header) for key, cells in candidates.items()}
    header_index, delimiter = max(scores, key=scores.__getitem__)
    if not scores[header_index, delimiter][0]:
        tables = ([candidates[index, key] for index in range(len(first_lines))] for key in _DELIMITERS)
        raise _make_header_error(path, header, max(tables, key=lambda rows: median_high(map(len, rows))))
    # KGTK's quotes mark literals, and enclose no separator.
    has_quoting = not (delimiter == "\t" and "node1" in first_lines[header_index].split())
    lines = islice(file.iter_lines(), header_index, None)
    records = _iter_delimited_records(path, lines, delimiter, header_index + 1, has_quoting)
    return _name_cells(path, records, header)


def _iter_delimited_records(
    path: Path, lines: Iterable[str], delimiter: str, first_row_number: int, has_quoting: bool = True
) -> Iterator[tuple[int, list[str]]]:
    quoting = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quoting)
    row_number = first_row_number
    try:
        for cells in reader:
            yield row_number, cells
            row_number = first_row_number + reader.line_num
    except csv.Error as error:
        cause = f"a quote is not closed at the end of its cell, or the cell is too long ({error})"
        raise make_row_error(path, row_number, cause) from None


def _read_workbook(file: InputFile, header: _Header) -> NumberedRows:
    from .workbooks import iter_records, read_sheets

    path = file.path
    sheets = read_sheets(path)
    if not any(sheets.values()):
        raise UserError(f"{path} is empty")
    scores = {
        (name, row_number): _score_header([*cells.values()], header)
        for name, sheet in sheets.items()
        for row_number, cells in sheet.items()
        if row_number <= MAX_HEADER_ROW
    }
    best_score = max(scores.values(), default=(0, False))
    if not best_score[0]:
        raise _make_header_error(path, header, (sheets[name][number].values() for name, number in scores))
    (name, header_row), *ties = (key for key, score in scores.items() if score == best_score)
    if other := next((tied_name for tied_name, _ in ties if tied_name != name), None):
        raise UserError(f"{path}: the sheets {name!r} and {other!r} both hold a table. Keep one in a file")
    records = (record for record in iter_records(sheets[name]) if record[0] >= header_row)
    # A workbook's cells have fixed columns, so a short row is not ambiguous.
    return _name_cells(path, records, header, padding="")


def _read_json(file: InputFile, header: _Header, record_keys: Collection[str] = ()) -> NumberedRows:
    @lru_cache(maxsize=64)
    def has_header(keys: tuple[str, ...]) -> bool:
        return bool(_score_header(keys, header)[0] or (record_keys and {*record_keys} <= {*keys}))

    rows = iter_json_records(file.path, file.iter_lines().read(), lambda record: has_header(tuple(record)))
    if not (first := next(rows, None)):
        raise UserError(f"{file.path} is empty")
    if not has_header(tuple(first[1])):
        raise _make_header_error(f"{file.path}, row {first[0]}: it", header, [first[1]])
    yield first
    yield from rows


def _read_parquet(file: InputFile, header: _Header) -> NumberedRows:
    import pyarrow
    import pyarrow.parquet

    path = file.path
    data = pyarrow.BufferReader(read_bytes(path))
    try:
        parquet_file = pyarrow.parquet.ParquetFile(data)
        titles = parquet_file.schema_arrow.names
        if not _score_header(titles, header)[0]:
            raise _make_header_error(path, header, [titles])
        batches = ([column.to_pylist() for column in batch] for batch in parquet_file.iter_batches())
        rows = (row for columns in batches for row in zip(*columns, strict=True))
        yield from _name_cells(path, enumerate(map(list, chain([titles], rows))), header)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a readable Parquet file: {error}") from error


_READERS: dict[str, Callable[[InputFile, _Header], NumberedRows]] = {
    ".csv": _read_delimited,
    ".tsv": _read_delimited,
    ".txt": _read_delimited,
    ".xlsx": _read_workbook,
    ".json": _read_json,
    ".jsonl": _read_json,
    ".ndjson": _read_json,
    ".parquet": _read_parquet,
}
