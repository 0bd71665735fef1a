"""Resolution of written answers to choice indices. An ambiguous answer is an error."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Literal, get_args

from ...infra.errors import UserError
from .cells import make_row_error

AnswerFormat = Literal["auto", "letter", "text", "zero-based", "one-based"]

_FORMAT_DESCRIPTIONS = {
    "letter": "a choice's letter",
    "text": "a choice's text",
    "zero-based": "a choice's number, counted from 0",
    "one-based": "a choice's number, counted from 1",
}
_LETTER = re.compile(r"\(?([a-z])[.)]?")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True, slots=True)
class RawAnswer:
    text: str
    choices: tuple[str, ...]
    # The label of each choice in a benchmark's format. Empty for a user's table.
    labels: tuple[str, ...]
    path: Path
    row_number: int


def resolve_answer_indices(answers: Sequence[RawAnswer], answer_format: AnswerFormat) -> list[int]:
    """Return the choice index of each of `answers`. `answer_format` applies to those without labels."""
    if answer_format not in get_args(AnswerFormat):
        raise UserError(f"answer_format is {answer_format!r}, not one of {', '.join(get_args(AnswerFormat))}")
    formats = list(_FORMAT_DESCRIPTIONS) if answer_format == "auto" else [answer_format]
    indices = iter(_resolve_in_common_format([answer for answer in answers if not answer.labels], formats))
    return [_resolve_label(answer) if answer.labels else next(indices) for answer in answers]


def is_possible_answer(text: str, choices: tuple[str, ...]) -> bool:
    """Return whether `text` names one of `choices` in any answer format."""
    return any(_parse_index(text, choices, name) is not None for name in _FORMAT_DESCRIPTIONS)


def _resolve_label(answer: RawAnswer) -> int:
    index = _find_option(answer.text, answer.labels)
    if index is None:
        cause = f"the answer {answer.text!r} is none of the choices' labels ({', '.join(answer.labels)})"
        cause += ". A question must have exactly one answer" * ("," in answer.text)
        raise make_row_error(answer.path, answer.row_number, cause)
    return index


def _resolve_in_common_format(answers: Sequence[RawAnswer], formats: Sequence[str]) -> list[int]:
    """Return the choice indices of `answers`, on which all `formats` that fit every answer must agree."""
    indices = {name: [_parse_index(raw.text, raw.choices, name) for raw in answers] for name in formats}
    valid_indices = {name: [index for index in indices[name] if index is not None] for name in formats}
    best_format = max(formats, key=lambda name: len(valid_indices[name]))
    if None in indices[best_format]:
        if len(formats) > 1 and (mixed_indices := _resolve_letters_and_texts(indices)):
            return mixed_indices
        answer = answers[indices[best_format].index(None)]
        cause = f"the answer {answer.text!r} is not {_FORMAT_DESCRIPTIONS[best_format]}"
        if len(formats) == 1:
            cause += f", as answer_format={best_format} requires"
        elif valid_indices[best_format]:
            cause += ", as other answers are"
        else:
            cause += ", text or number"
        cause += f". The choices are {list(answer.choices)}"
        raise make_row_error(answer.path, answer.row_number, cause)
    valid_formats = [name for name in formats if None not in indices[name]]
    for position, answer in enumerate(answers):
        candidates = {name: valid_indices[name][position] for name in valid_formats}
        if len(set(candidates.values())) > 1:
            meanings = [f"{answer.choices[i]!r} (answer_format={name})" for name, i in candidates.items()]
            cause = f"the answer {answer.text!r} could mean {' or '.join(meanings)}"
            raise make_row_error(answer.path, answer.row_number, f"{cause}. Set answer_format to select one")
    return valid_indices[best_format]


def _resolve_letters_and_texts(indices: Mapping[str, Sequence[int | None]]) -> list[int] | None:
    """Return each answer's index, if each is a letter or a text and no format in `indices` disagrees."""
    resolved = []
    for position, (letter_index, text_index) in enumerate(
        zip(indices["letter"], indices["text"], strict=True)
    ):
        index = text_index if letter_index is None else letter_index
        if index is None or any(column[position] not in (None, index) for column in indices.values()):
            return None
        resolved.append(index)
    return resolved


def _parse_index(text: str, choices: tuple[str, ...], answer_format: str) -> int | None:
    if answer_format == "text":
        return _find_option(text, choices)
    if answer_format == "letter":
        letter = _LETTER.fullmatch(text.lower())
        index = ord(letter[1]) - ord("a") if letter else None
    else:
        number = _normalize_answer(text)
        index = number - (answer_format == "one-based") if isinstance(number, Decimal) else None
    return int(index) if index is not None and index in range(len(choices)) else None


def _find_option(text: str, options: tuple[str, ...]) -> int | None:
    """Return the index of `text` in `options`: an exact match, else the only match after normalisation."""
    if text in options:
        return options.index(text)
    matches = {option for option in options if _normalize_answer(option) == _normalize_answer(text)}
    return options.index(matches.pop()) if len(matches) == 1 else None


def _normalize_answer(text: str) -> Decimal | str:
    """Return `text` as a number, since pandas writes 2 as 2.0, or else with case and spacing normalised."""
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
