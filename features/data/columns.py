"""Assignment of a row's columns to roles: question, context, choices, answer and id."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from ...infra.errors import UserError
from .column_names import QUESTION_ROLES, get_column_key, match_synonyms

# choice1, "Option B", SocialIQA's answerA, PIQA's sol1 and MedMCQA's opa; but "answers" is a plural,
# and "sold" and "opt" are words.
_PREFIXED_CHOICE = re.compile(r"(?:(?:choice|option|answer)(?!s)|sol(?=[0-9])|op(?=[a-h]))([a-z]|[0-9]{1,3})")
_DISTRACTOR = re.compile(r"(?:distractor|(?:incorrect|wrong)(?:answer)?)[0-9]{1,2}")
# The column that marks a benchmark whose `label` is a number, and the number of its first choice.
_FIRST_LABEL_BY_COLUMN = {"sol1": 0, "endings": 0, "answera": 1}
# Published beside the questions of CommonsenseQA, OpenBookQA and HellaSwag.
BENCHMARK_METADATA = frozenset(
    {"question_concept", "fact1", "humanscore", "clarity", "turkidanonymized"}
    | {"ind", "ctx_a", "ctx_b", "source_id", "split", "split_type"}
)


class MissingColumnError(UserError):
    """A row lacks a column, which the `columns` setting may supply."""


@dataclass(frozen=True, slots=True)
class ColumnRoles:
    question: str | None
    contexts: tuple[str, ...]
    choice_list: str | None
    # One column per choice, in the choices' order. Used where the row has no list.
    choices: tuple[str, ...]
    # The wrong choices, as one list or one column each, of a row that has no other choices.
    distractors: tuple[str, ...]
    answer: str | None
    id: str | None
    # The label of the first choice, if the row is in a benchmark's format that numbers them.
    first_label: int | None
    ignored: tuple[str, ...]


@lru_cache(maxsize=64)
def assign_roles(names: tuple[str, ...]) -> ColumnRoles:
    """Assign a role to each of a row's lower-case column `names`."""
    matches = {role: match_synonyms(names, role) for role in QUESTION_ROLES}
    best_match = {role: columns[0] for role, columns in matches.items() if columns}
    question = best_match.get("question")
    answer = best_match.get("answer")
    contexts = [name for name in matches["context"] if name != question]
    if question == "ctx" and "activity_label" in names:
        contexts.insert(0, "activity_label")
    first_label = next((number for name, number in _FIRST_LABEL_BY_COLUMN.items() if name in names), None)
    if "answerkey" in names:
        answer = "answerkey"
    elif first_label is not None and "label" in names and "answer" not in names:
        answer = "label"
    choices = find_choice_columns(names)
    choice_list = best_match.get("choices")
    if len(choices) > 1 and choice_list not in ("choices", "endings"):
        choice_list = None
    if choice_list == "options" and "answer_idx" in names:
        answer = "answer_idx"  # MedQA's letter, which is unambiguous where its answer's text is not.
    if answer and get_column_key(answer) == "correctanswer(s)":
        first_label = 1  # Kahoot's template.
    elif answer not in (None, "label"):
        first_label = None
    distractors = ()
    if not choice_list and len(choices) < 2:
        numbered_names = [name for name in names if _DISTRACTOR.fullmatch(get_column_key(name))]
        distractors = tuple(matches["distractors"][:1] or numbered_names)
    used_names = {question, *contexts, choice_list, *choices, *distractors, answer, best_match.get("id")}
    if (
        not _FIRST_LABEL_BY_COLUMN.keys().isdisjoint(names)
        or "answerkey" in names
        or question == "question_stem"
    ):
        used_names |= BENCHMARK_METADATA
    return ColumnRoles(
        question=question,
        contexts=tuple(contexts),
        choice_list=choice_list,
        choices=choices,
        distractors=distractors,
        answer=answer,
        id=best_match.get("id"),
        first_label=first_label,
        ignored=tuple(name for name in names if name not in used_names),
    )


def find_choice_columns(names: Collection[str]) -> tuple[str, ...]:
    """Return those `names` that belong to the series of choice columns, in the series' order."""
    prefixed_names = [name for name in names if _PREFIXED_CHOICE.fullmatch(get_column_key(name))]
    if len(prefixed_names) > 1:
        return tuple(sorted(prefixed_names, key=_get_choice_number))
    letters = []
    for name in sorted(name for name in names if len(name) == 1 and "a" <= name <= "z"):
        # One skipped letter is a gap, which is reported. A later letter, such as n or x, is not a choice.
        if _get_choice_number(name) <= len(letters) + 2:
            letters.append(name)
    return tuple(sorted(prefixed_names + letters, key=_get_choice_number))


@lru_cache(maxsize=64)
def check_choice_columns(names: tuple[str, ...]) -> None:
    """Raise a UserError unless the `names` from `find_choice_columns` are one series with no gap."""
    if not names:
        expected = "a 'choices' list, or columns A, B, ... or choice1, choice2, ..."
        raise MissingColumnError(f"it has no choices: give {expected}")
    numbers = [*map(_get_choice_number, names)]
    first_number = min(numbers[0], 1)
    if numbers != [*range(first_number, first_number + len(names))]:
        columns = ", ".join(names)
        raise UserError(f"the choices' columns ({columns}) must be one series with no gap, such as A, B, C")


def _get_choice_number(name: str) -> int:
    suffix = match[1] if (match := _PREFIXED_CHOICE.fullmatch(get_column_key(name))) else name
    return int(suffix) if suffix.isdigit() else ord(suffix) - ord("a") + 1
