"""Renaming of a question row's columns by the `columns` setting, and the advice to use that setting."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from ....infra.errors import UserError
from ..column_names import (
    COLUMN_SYNONYMS,
    QUESTION_ROLES,
    find_mapped_column,
    match_synonyms,
    parse_column_mapping,
    suggest_mapping,
)
from ..columns import assign_roles, find_choice_columns


def rename_columns(row: Mapping[str, Any], columns: str) -> dict[str, Any]:
    """Return `row` with a standard name for each column that `columns` maps."""
    return dict(zip(get_standard_names(tuple(row), columns), row.values(), strict=True))


@lru_cache(maxsize=64)
def get_standard_names(names: tuple[str, ...], columns: str) -> tuple[str, ...]:
    """Return the name that each of the column `names` is read under."""
    mapping = parse_column_mapping(columns, QUESTION_ROLES)
    displaced_names = {name for role in mapping for name in match_synonyms(names, role)} - {"ctx"}
    if "choices" in mapping or "distractors" in mapping:
        displaced_names |= {*find_choice_columns(names), *match_synonyms(names, "choices")}
        displaced_names |= {*assign_roles(names).distractors}
    new_names = {name: f"{name} (not in columns=)" for name in displaced_names}
    for role, mapped_names in mapping.items():
        for index, mapped_name in enumerate(mapped_names):
            try:
                name = find_mapped_column(names, role, mapped_name)
            except UserError:
                if role == "answer":  # A test file has none.
                    continue
                raise
            if role == "context":
                new_names[name] = COLUMN_SYNONYMS[role][index]
            else:
                new_names[name] = role if len(mapped_names) == 1 else f"{role[:-1]}{index + 1}"
    return tuple(new_names.get(name, name) for name in names)


def get_columns_by_role(names: tuple[str, ...], columns: str) -> dict[str, list[str]]:
    """Return those column `names` that are read for each role."""
    standard_names = get_standard_names(names, columns)
    file_names = dict(zip(standard_names, names, strict=True))
    roles = assign_roles(standard_names)
    choices = [roles.choice_list] if roles.choice_list else roles.choices
    groups = [roles.question], roles.contexts, choices, roles.distractors, [roles.answer], [roles.id]
    return {
        role: [file_names[name] for name in group if name]
        for role, group in zip(QUESTION_ROLES, groups, strict=True)
        if any(group)
    }


def suggest_question_mapping(names: Collection[str]) -> str:
    """Return the advice to map the column `names`, with unknown roles guessed from the columns' order."""
    roles = assign_roles(tuple(names))
    unused_names = [*roles.ignored]
    question = [roles.question] if roles.question else unused_names[:1]
    unused_names = [name for name in unused_names if name not in question]
    answer = [roles.answer] if roles.answer else unused_names[-1:]
    choices = [roles.choice_list] if roles.choice_list else roles.choices
    choices = choices or [name for name in unused_names if name not in answer]
    return suggest_mapping(names, {"question": question, "choices": choices, "answer": answer})
