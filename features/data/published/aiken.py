"""A reader for Moodle's Aiken format: a question, its lettered choices, and an `ANSWER:` line."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import ascii_uppercase

from ..cells import make_row_error
from ..tables import NumberedRows

_CHOICE = re.compile(r"([A-Z])(?:\.\s|\))\s*(.*)", re.IGNORECASE)
_ANSWER = re.compile(r"ANSWER\s*:\s*(.*)", re.IGNORECASE)


def is_aiken(first_lines: Sequence[str]) -> bool:
    lines = [line.strip() for line in first_lines]
    letters = "".join(match[1].upper() for line in lines if (match := _CHOICE.fullmatch(line)))
    return "AB" in letters and any(map(_ANSWER.fullmatch, lines))


def read_aiken_rows(path: Path, lines: Iterable[str]) -> NumberedRows:
    """Yield a row for each question in `lines`, numbered by its first line."""
    block: list[tuple[int, str]] = []
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if answer := _ANSWER.fullmatch(line):
            question, choices = _parse_block(path, block or [(line_number, line)])
            labelled_choices = {"text": choices, "label": [*ascii_uppercase[: len(choices)]]}
            yield block[0][0], {"question": question, "choices": labelled_choices, "answerkey": answer[1]}
            block = []
        elif line:
            block.append((line_number, line))
    if block:
        raise make_row_error(path, block[0][0], "this question has no 'ANSWER:' line")


def _parse_block(path: Path, block: Sequence[tuple[int, str]]) -> tuple[str, list[str]]:
    question_lines = [block[0][1]]
    choices: list[str] = []
    for line_number, line in block[1:]:
        match = _CHOICE.fullmatch(line)
        if match and ord(match[1].upper()) - ord("A") == len(choices):
            choices.append(match[2])
        elif choices:
            raise make_row_error(
                path, line_number, f"{line!r:.60} is not the next choice or an 'ANSWER:' line"
            )
        else:
            question_lines.append(line)
    if not choices:
        raise make_row_error(path, block[0][0], "this question has no choices, such as 'A) yes'")
    return " ".join(question_lines), choices
