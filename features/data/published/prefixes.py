"""Removal of the letters in front of choices, as in "(A)red" and "B. green"."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..questions import Question

_PREFIXED_CHOICE = re.compile(
    r"(?:[(\uff08]?([a-z])\s?[)\uff09\uff0e\u3001]|([a-z])[.:](?![a-z]\.))\s*(\S.*)",
    re.IGNORECASE | re.DOTALL,
)


def strip_choice_prefixes(questions: Sequence[Question]) -> list[Question]:
    """Return `questions` without their choices' letters, if most of them have one on every choice.

    The majority keeps the initials in an isolated "A. thaliana", "B. subtilis".
    """
    prefixed_count = sum(
        all(_strip_prefix(choice, index) != choice for index, choice in enumerate(question.choices))
        for question in questions
    )
    if 2 * prefixed_count <= len(questions):
        return list(questions)
    return [
        replace(q, choices=tuple(map(_strip_prefix, q.choices, range(len(q.choices)), strict=True)))
        for q in questions
    ]


def _strip_prefix(choice: str, index: int) -> str:
    match = _PREFIXED_CHOICE.fullmatch(choice)
    return match[3] if match and (match[1] or match[2]).lower() == chr(ord("a") + index) else choice
