"""Conversion of a right answer beside distractors to choices whose order does not reveal the answer."""

import html
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from ....infra.errors import UserError
from ....infra.files import compute_fingerprint
from ..cells import get_cell_text
from ..columns import ColumnRoles
from ..layouts import convert_to_list
from ..list_cells import parse_list_cell

# `html.unescape` alone also decodes names without a semicolon, as in "x&notes".
_HTML_ENTITY = re.compile(r"&#?\w+;")


def merge_distractors(row: Mapping[str, Any], roles: ColumnRoles) -> dict[str, Any]:
    """Return `row` with labelled choices in place of its answer and distractors."""
    if not (answer := get_cell_text(row[roles.answer], "the answer") if roles.answer else ""):
        raise UserError("it has distractors, but no 'correct_answer' to complete its choices")
    cells = [row[name] for name in roles.distractors]
    if is_list := len(cells) == 1 and not roles.distractors[0][-1].isdigit():
        cells = convert_to_list(parse_list_cell(cells[0]) if isinstance(cells[0], str) else cells[0])
    question = get_cell_text(row.get(roles.question or ""), "the question")
    texts = [question, answer, *filter(None, (get_cell_text(cell, "a distractor") for cell in cells))]
    if is_list:  # Open Trivia DB's layout, whose text is HTML.
        texts = [_HTML_ENTITY.sub(lambda match: html.unescape(match[0]), text) for text in texts]
    question, *choices = texts
    answer = choices[0]
    choices.sort(
        key=lambda choice: compute_fingerprint(unicodedata.normalize("NFC", f"{question}\n{choice}"))
    )
    merged_names = (roles.question, roles.answer, *roles.distractors)
    return {name: cell for name, cell in row.items() if name not in merged_names} | {
        "question": question,
        "choices": {"text": choices, "label": [*range(len(choices))]},
        "answerkey": choices.index(answer),
    }
