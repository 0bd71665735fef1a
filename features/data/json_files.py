"""Parsing of JSON Lines, JSON arrays, and objects that wrap an array of records."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...infra.errors import UserError
from .cells import make_row_error, normalize_column_names

MAX_JSON_DEPTH = 100

Record = dict[str, Any]

# Decimals stay text, or the choice 1.50 would become 1.5.
_DECODER = json.JSONDecoder(object_pairs_hook=normalize_column_names, parse_float=str, strict=False)
parse_json = _DECODER.decode

_WHITESPACE = re.compile(r"\s*")
_ARRAY_DELIMITER = re.compile(r"\s*(?:(?P<end>,?\s*\])|,)\s*")
_WRAPPER_KEYS = ("results", "data", "questions", "items", "rows", "records", "examples", "edges")
_DEPTH_CAUSE = f"its JSON is nested more than {MAX_JSON_DEPTH} levels deep, which is the limit"


def iter_json_records(
    path: Path, text: str, is_record: Callable[[Record], bool]
) -> Iterator[tuple[int, Record]]:
    """Yield the objects in `text`, numbered by their line, or in an array by their position.

    An object for which `is_record` is false may wrap an array of records.
    """
    count = 0
    for line_number, value in _iter_values(path, text):
        if not isinstance(value, dict):
            raise make_row_error(path, line_number or count + 1, "it must be one JSON object, in braces")
        items = None if is_record(value) else _unwrap_records(value, is_record)
        for record in items or [value]:
            count += 1
            yield (count if items else line_number or count), record


def _iter_values(path: Path, text: str) -> Iterator[tuple[int | None, Any]]:
    """Yield each top-level value of `text` with its line number, or each item of an array with None."""
    index = previous_index = 0
    line_number = 1
    is_array_file = text.lstrip().startswith("[")
    is_in_array = False
    while (index := _skip_whitespace(text, index)) < len(text):
        if is_array_file and not is_in_array and text[index] == "[":
            index = _skip_whitespace(text, index + 1)
            is_in_array = not text.startswith("]", index)
            index += not is_in_array
            continue
        line_number += text.count("\n", previous_index, index)
        previous_index = index
        try:
            value, index = _decode_value(text, index)
        except UserError as error:
            raise make_row_error(path, line_number, error) from None
        yield None if is_in_array else line_number, value
        if is_in_array:
            if not (delimiter := _ARRAY_DELIMITER.match(text, index)):
                break
            index = delimiter.end()
            is_in_array = not delimiter["end"]
    if is_in_array:
        raise make_row_error(path, line_number, "it is not valid JSON: no ',' or ']' follows this item")


def _skip_whitespace(text: str, index: int) -> int:
    return match.end() if (match := _WHITESPACE.match(text, index)) else index


def _decode_value(text: str, start: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise UserError(_DEPTH_CAUSE) from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg}: line {error.lineno}, column {error.colno}"
        raise UserError(f"it is not valid JSON ({cause})") from None
    except ValueError as error:
        raise UserError(f"it is not valid JSON ({error})") from None
    if text.count("[", start, end) + text.count("{", start, end) > MAX_JSON_DEPTH:
        _check_depth(value)
    return value, end


def _check_depth(value: Any) -> None:
    containers = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_JSON_DEPTH):
        children = (c for item in containers for c in (item.values() if isinstance(item, dict) else item))
        containers = [child for child in children if isinstance(child, dict | list)]
    if containers:
        raise UserError(_DEPTH_CAUSE)


def _unwrap_records(wrapper: Record, is_record: Callable[[Record], bool]) -> list[Record] | None:
    """Return the records in the only array of them in `wrapper`, with its text fields, such as a passage."""
    arrays = [
        items
        for key, items in wrapper.items()
        if isinstance(items, list) and items and all(isinstance(item, dict) for item in items)
        if key in _WRAPPER_KEYS or is_record(items[0])
    ]
    if len(arrays) != 1:
        return None
    shared_fields = {key: value for key, value in wrapper.items() if isinstance(value, str) and key != "id"}
    return [shared_fields | item for item in arrays[0]]
