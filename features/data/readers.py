"""Readers for question files, in a benchmark's format or as a user's table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ...infra.errors import UserError
from .answers import AnswerFormat, RawAnswer, resolve_answer_indices
from .cells import is_null, make_row_error, normalize_column_names
from .column_names import QUESTION_ROLES, parse_column_mapping
from .columns import MissingColumnError, assign_roles
from .layouts import check_short_row, get_ignored_columns, is_template_row, parse_answer, parse_question
from .published.distractors import merge_distractors
from .published.mapping import rename_columns, suggest_question_mapping
from .published.prefixes import strip_choice_prefixes
from .published.question_rows import read_question_rows
from .questions import Question
from .tables import get_table_stem, report_ignored_columns
from .text_files import InputFile, read_lines


class ParsedRow(NamedTuple):
    column_names: tuple[str, ...]  # As the file has them.
    question: Question
    answer: RawAnswer | None


def read_questions(
    path: Path,
    *,
    answer_format: AnswerFormat = "auto",
    gold_fact: bool = False,
    require_answers: bool = False,
    encoding: str = "auto",
    columns: str = "auto",
    kept_columns: Collection[str] = (),
) -> list[Question]:
    """Read the questions in `path`, all of which must have an answer if `require_answers` is set.

    `gold_fact` adds OpenBookQA's `fact1` to the context. Each question gets its `cells` in `kept_columns`.
    """
    files = {path: require_answers}
    return read_question_files(
        files,
        answer_format=answer_format,
        gold_fact=gold_fact,
        encoding=encoding,
        columns=columns,
        kept_columns=kept_columns,
    )[0]


def read_question_files(
    requires_answers_by_path: Mapping[Path, bool],
    *,
    answer_format: AnswerFormat = "auto",
    gold_fact: bool = False,
    encoding: str = "auto",
    columns: str = "auto",
    kept_columns: Collection[str] = (),
) -> list[list[Question]]:
    """Read the files in `requires_answers_by_path`, which share one answer format."""
    files = [
        parse_question_file(InputFile(path, encoding), columns, gold_fact, required, kept_columns)
        for path, required in requires_answers_by_path.items()
    ]
    return attach_answers(files, answer_format)


def attach_answers(files: Sequence[Sequence[ParsedRow]], answer_format: AnswerFormat) -> list[list[Question]]:
    """Return the questions of each of `files` with their answers, which share one format."""
    raw_answers = [row.answer for rows in files for row in rows if row.answer]
    indices = iter(resolve_answer_indices(raw_answers, answer_format))
    return [
        [replace(row.question, answer=next(indices)) if row.answer else row.question for row in rows]
        for rows in files
    ]


def read_unlabelled_questions(
    path: Path, *, gold_fact: bool = False, encoding: str = "auto", columns: str = "auto"
) -> list[Question]:
    """Read the questions in `path` without their answers, so ambiguous ones cannot fail a prediction."""
    return [row.question for row in parse_question_file(InputFile(path, encoding), columns, gold_fact)]


def parse_request_row(row: Mapping[str, Any], default_id: str) -> Question:
    """Parse one `row` of a request, ignoring its answer. `default_id` applies if it has no id."""
    # A data frame pads a row with nulls for the keys of other rows, which may differ only in case.
    cells = dict.fromkeys(str(key).strip().lower() for key in row)
    cells |= normalize_column_names((key, cell) for key, cell in row.items() if not is_null(cell))
    # The same padding turns a column of integers into floats.
    if isinstance(row_id := cells.get("id"), float) and row_id.is_integer():
        if abs(row_id) >= 2**53:
            raise UserError(f"the id {row_id!r} is a float that may have lost digits. Send it as a string")
        cells["id"] = int(row_id)
    return strip_choice_prefixes([parse_question(cells, default_id)])[0]


def parse_question_file(
    file: InputFile,
    columns: str,
    gold_fact: bool = False,
    require_answers: bool = False,
    kept_columns: Collection[str] = (),
    max_rows: int | None = None,
) -> list[ParsedRow]:
    """Return the questions in `file`, or in its first `max_rows`, with their unresolved answers."""
    path = file.path
    rows = read_question_rows(file, parse_column_mapping(columns, QUESTION_ROLES), max_rows)
    labels_path = path.with_name(f"{get_table_stem(path)}-labels.lst")
    listed_answers = _read_label_list(labels_path, len(rows), file.encoding, len(rows) == max_rows)
    ignored_columns: dict[str, None] = {}
    row_number_by_id: dict[str, int] = {}
    parsed_rows = []
    for index, (row_number, file_row) in enumerate(rows):
        try:
            row = file_row if columns == "auto" else rename_columns(file_row, columns)
            if is_template_row(row):
                continue
            roles = assign_roles(tuple(row))
            if roles.distractors:
                row = merge_distractors(row, roles)
            ignored_columns |= dict.fromkeys(get_ignored_columns(row))
            question = parse_question(row, f"question-{len(parsed_rows) + 1}", gold_fact=gold_fact)
            kept_names = (name for name in kept_columns if not is_null(file_row.get(name)))
            if cells := {name: str(file_row[name]).strip() for name in kept_names}:
                question = replace(question, cells=cells)
            text, labels = parse_answer(row)
            check_short_row(row, question.choices, text)
            if question.id in row_number_by_id:
                raise UserError(f"the id {question.id!r} is also that of row {row_number_by_id[question.id]}")
            if require_answers and not (text or listed_answers):
                has_numeric_labels = labels and "answerkey" not in row
                location = f"its 'label', or in {labels_path.name}" if has_numeric_labels else "'answer'"
                error_type = UserError if roles.answer else MissingColumnError
                raise error_type(f"it has no answer, and this file needs one in {location}")
        except MissingColumnError as error:
            raise make_row_error(path, row_number, f"{error}. {suggest_question_mapping(file_row)}") from None
        except UserError as error:
            raise make_row_error(path, row_number, error) from None
        row_number_by_id[question.id] = row_number
        answer = RawAnswer(text, question.choices, labels, path, row_number) if text else None
        if listed_answers and not answer:
            line_number, text = listed_answers[index]
            answer = RawAnswer(text, question.choices, labels, labels_path, line_number)
        parsed_rows.append(ParsedRow(tuple(file_row), question, answer))
    if not parsed_rows:
        raise UserError(f"{path} holds no questions")
    report_ignored_columns(path, [name for name in ignored_columns if name not in kept_columns])
    questions = strip_choice_prefixes([row.question for row in parsed_rows])
    return [*map(_replace_question, parsed_rows, questions, strict=True)]


def _replace_question(row: ParsedRow, question: Question) -> ParsedRow:
    """Return `row` with `question`, whose choices lack the prefixes that an answer's text may lack too."""
    answer = row.answer
    if answer and question is not row.question and answer.text not in answer.choices:
        answer = replace(answer, choices=question.choices)
    return ParsedRow(row.column_names, question, answer)


def _read_label_list(
    path: Path, question_count: int, encoding: str, is_preview: bool
) -> list[tuple[int, str]]:
    """Return the numbered lines of the PIQA or SocialIQA answer file at `path`, if it exists."""
    if not path.is_file():
        return []
    lines = read_lines(path, encoding=encoding)
    answers = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]
    if len(answers) < question_count or (len(answers) > question_count and not is_preview):
        raise UserError(f"{path} has {len(answers):,} answers for {question_count:,} questions")
    return answers
