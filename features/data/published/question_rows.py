"""Detection of a question file's layout, and reading of its rows, one for each question."""

import re
from collections.abc import Collection, Sequence
from itertools import islice
from string import ascii_uppercase
from typing import Any

from ....infra.errors import UserError
from ..cells import is_blank, make_row_error
from ..column_names import EDGE_ROLES, ColumnMapping, get_header_names, match_synonyms
from ..columns import assign_roles
from ..tables import (
    HeaderError,
    NumberedRows,
    is_delimited,
    is_table,
    iter_samples,
    read_headerless_rows,
    read_table,
)
from ..text_files import InputFile
from .aiken import is_aiken, read_aiken_rows
from .mapping import suggest_question_mapping

MAX_QUESTIONS_PER_FILE = 1_000_000

# RACE has one object for each article, with a list under each of these keys.
_PARALLEL_LIST_NAMES = {"questions": "question", "options": "options", "answers": "answer"}
_MIN_HEADERLESS_CELLS = 4


def read_question_rows(
    file: InputFile, mapping: ColumnMapping, max_rows: int | None = None
) -> list[tuple[int, dict[str, Any]]]:
    """Return the numbered rows of `file`, or the first `max_rows` of them."""
    try:
        rows = [*islice(_iter_rows(file, mapping), max_rows or MAX_QUESTIONS_PER_FILE + 1)]
    except HeaderError as error:
        raise UserError(
            f"{error}. If it has no header, add one. {suggest_question_mapping(error.names)}"
        ) from None
    if len(rows) > MAX_QUESTIONS_PER_FILE:
        raise UserError(f"{file.path} has more than {MAX_QUESTIONS_PER_FILE:,} questions, which is the limit")
    if rows and "answer" not in mapping:
        _drop_empty_answer_columns([row for _, row in rows])
    return rows


def is_question_file(file: InputFile, mapping: ColumnMapping) -> bool:
    """Return whether `file` is more likely to hold questions than edges."""
    if not is_table(file.path):
        return False
    try:
        _, row = next(_iter_rows(file, mapping), (0, {}))
    except HeaderError as error:
        return (
            len(error.names) > 3 and not _has_edge_columns(error.names) and not _has_edge_cells(error.names)
        )
    # CSKG has the columns "question" and "sentence".
    return not _has_edge_columns(row) or bool(assign_roles(tuple(row)).answer not in (None, "label"))


def _has_edge_columns(names: Collection[str]) -> bool:
    return sum(bool(match_synonyms(names, role)) for role in EDGE_ROLES) > 1


def _has_edge_cells(cells: Sequence[str]) -> bool:
    """Return whether `cells` are a row of ConceptNet's dump, or end in a weight."""
    return cells[0].startswith("/a/") or bool(re.fullmatch(r"[-+0-9.,e]+", cells[-1]))


def _iter_rows(file: InputFile, mapping: ColumnMapping) -> NumberedRows:
    if is_delimited(file) and not mapping:
        for delimiter, records in iter_samples(file):
            if all(not cells[-1] for cells in records):  # A trailing delimiter.
                records = [cells[:-1] for cells in records]
            if _is_headerless_table(records):
                names = ["question", *ascii_uppercase[: len(records[0]) - 2].lower(), "answer"]
                return read_headerless_rows(file, names, delimiter)
        first_line, *_ = lines = file.first_lines or [""]
        # A table's quoted cell may hold lines in Aiken's format.
        if is_aiken(lines) and not match_synonyms(re.split('[,;|\t"]', first_line), "question"):
            return read_aiken_rows(file.path, file.iter_lines())
    header = get_header_names(["question"], mapping)
    return _expand_parallel_lists(file, read_table(file, header, record_keys=["questions", "options"]))


def _is_headerless_table(records: Sequence[list[str]]) -> bool:
    """Return whether `records` are as MMLU's: a question, its choices and the answer's letter."""
    cell_count = len(records[0])
    if not _MIN_HEADERLESS_CELLS <= cell_count <= len(ascii_uppercase) + 2:
        return False
    letters = {*ascii_uppercase[: cell_count - 2]}
    has_letter = [len(cells) == cell_count and cells[-1].strip().upper() in letters for cells in records]
    # A first column of single words is an id or a topic.
    sentence_count = sum(" " in cells[0].strip() or not cells[0].isascii() for cells in records)
    is_majority = 2 * min(sum(has_letter), sentence_count) > len(records)
    is_header = match_synonyms(records[0], "question") and records[0][-2].strip().upper() in {
        *ascii_uppercase
    }
    return has_letter[0] and is_majority and not is_header


def _expand_parallel_lists(file: InputFile, rows: NumberedRows) -> NumberedRows:
    for row_number, row in rows:
        if not isinstance(row.get("questions"), list) or "question" in row:
            yield row_number, row
            continue
        lists = {name: row.pop(key) for key, name in _PARALLEL_LIST_NAMES.items() if key in row}
        if any(
            not isinstance(cells, list) or len(cells) != len(lists["question"]) for cells in lists.values()
        ):
            cause = "'questions', 'options' and 'answers' must be lists of the same length"
            raise make_row_error(file.path, row_number, cause)
        for number, cells in enumerate(zip(*lists.values(), strict=True), 1):
            question_id = {"id": f"{row['id']}-{number}"} if row.get("id") else {}
            yield row_number, row | question_id | dict(zip(lists, cells, strict=True))


def _drop_empty_answer_columns(rows: Sequence[dict[str, Any]]) -> None:
    """Remove answer columns that are empty in all `rows` and hide another, as in AGIEval."""
    for name in match_synonyms(rows[0], "answer")[:-1]:
        if not is_blank(row.get(name) for row in rows):
            break
        for row in rows:
            row.pop(name, None)
