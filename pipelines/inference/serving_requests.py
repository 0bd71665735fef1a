"""Converts a request to a served model into questions, with each value as the client sent it.

The model has no input schema, because MLflow's enforcement of one is lossy: `_enforce_array` casts null and
objects to strings, and `_enforce_named_col_schema` drops a key that differs in case.
"""

import csv
import io
import json
from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from ...features.data.questions import Question
from ...features.data.readers import parse_request_row
from ...infra.errors import UserError

MAX_QUESTIONS = 1000
# Stored with every model, so it has none of the user's text.
INPUT_EXAMPLE = [
    {"id": "q1", "context": "", "question": "Where do fish live?", "choices": ["desert", "river"]},
    {
        "id": "q2",
        "context": "It is raining.",
        "question": "What keeps you dry?",
        "choices": ["umbrella", "fork"],
    },
]
_REQUEST_FORMATS = ("dataframe_records", "dataframe_split", "inputs", "instances")


def parse_json_request(body: bytes) -> list[Question]:
    try:
        return parse_questions(_get_payload(_decode_json(body)))
    except RecursionError:  # From the decoder, or from a value's `repr` in an error message.
        raise make_request_error("The JSON of this request is nested too deeply") from None


def parse_csv_request(body: bytes) -> list[Question]:
    """Return the questions in `body`, which has a question file's columns. Every cell is text."""
    try:
        records = [*filter(None, csv.reader(io.StringIO(body.decode("utf-8-sig"), newline=""), strict=True))]
    except (UnicodeDecodeError, csv.Error) as error:
        raise make_request_error(f"This request is not valid CSV in UTF-8: {error}") from error
    return _parse_rows(_name_values(records[0], records[1:]) if records else [], dict)


def parse_questions(model_input: Any) -> list[Question]:
    """Return the questions in `model_input`: a DataFrame, mappings, one mapping, or a mapping of columns."""
    return _parse_rows(_get_rows(model_input), _normalise_row)


def _decode_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError as error:
        raise make_request_error(f"This request is not valid JSON: {error}") from error


def _get_payload(data: Any) -> Any:
    formats = [name for name in _REQUEST_FORMATS if isinstance(data, dict) and name in data]
    if len(formats) != 1:
        raise make_request_error(f"A request needs exactly one of the keys {', '.join(_REQUEST_FORMATS)}")
    payload = data[formats[0]]
    if formats[0] != "dataframe_split":
        return payload
    match payload:
        case {"columns": [*columns], "data": [*records]} if all(type(record) is list for record in records):
            return _name_values([*map(str, columns)], records)
    raise make_request_error("dataframe_split needs a list of 'columns', and a list of rows as 'data'")


def _name_values(columns: Sequence[Any], records: Sequence[Sequence[Any]]) -> list[dict[Any, Any]]:
    if len(set(columns)) < len(columns):
        raise make_request_error(f"The columns {list(columns)!r:.200} must be unique")
    for number, record in enumerate(records, 1):
        if len(record) != len(columns):
            raise make_request_error(
                f"Question {number}: it has {len(record)} values for {len(columns)} columns"
            )
    return [dict(zip(columns, record, strict=True)) for record in records]


def _get_rows(payload: Any) -> Sequence[Mapping[Any, Any]]:
    if isinstance(payload, pd.DataFrame):
        return _name_values([*payload.columns], [*payload.itertuples(index=False, name=None)])
    if isinstance(payload, Mapping) and payload and all(type(value) is list for value in payload.values()):
        if len({*map(len, payload.values())}) > 1:
            raise make_request_error(f"The columns {list(payload)!r:.200} must have equal lengths")
        return _name_values([*payload], [*zip(*payload.values(), strict=True)])
    rows = [payload] if isinstance(payload, Mapping) else payload
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        raise make_request_error("The questions must be a list of objects with 'question' and 'choices'")
    return rows


def _parse_rows(
    rows: Sequence[Mapping[Any, Any]], normalise_row: Callable[[Mapping[Any, Any]], dict[str, Any]]
) -> list[Question]:
    if not rows:
        raise make_request_error("This request has no questions")
    if len(rows) > MAX_QUESTIONS:
        message = f"This request has {len(rows):,} questions, and the limit is {MAX_QUESTIONS:,}"
        raise make_request_error(message)
    questions = []
    for number, row in enumerate(rows, 1):
        try:
            questions.append(parse_request_row(normalise_row(row), f"question-{number}"))
        except UserError as error:
            raise make_request_error(f"Question {number}: {error}") from error
    return questions


def _normalise_row(row: Mapping[Any, Any]) -> dict[str, Any]:
    """Return `row` with lower-case keys and without missing values, after checking its types."""
    values: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if _is_missing(value):  # A DataFrame gives each row the keys of all the others.
            continue
        name = str(key).strip().lower()
        if name in values:
            raise UserError(f"it has the key {name!r} twice, in different case")
        values[name] = value
    _check_choices(values.get("choices"))
    question_id = values.get("id")
    if isinstance(question_id, float) and question_id.is_integer():
        # pandas stores an integer column with a missing value as float64.
        if abs(question_id) >= 2**53:
            message = f"the id {question_id!r} is a float that may have lost digits. Send it as a string"
            raise UserError(message)
        values["id"] = int(question_id)
    return values


def _check_choices(choices: Any) -> None:
    # A string is refused too: it comes from `pd.read_csv`, which has cast the other cells (007 to 7).
    if not isinstance(choices, list | tuple):
        raise UserError(f"""'choices' must be a list such as ["yes", "no"], not {choices!r:.60}""")
    for number, choice in enumerate(choices, 1):
        if _is_missing(choice):
            raise UserError(f"choice {number} is null")
        if not isinstance(choice, str | Number):
            raise UserError(f"choice {number} must be a string or a number, not {choice!r:.60}")


def _is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and pd.isna(value) is True


def make_request_error(message: str) -> MlflowException:
    """Return an exception that the scoring server reports with status 400."""
    return MlflowException.invalid_parameter_value(message)
