"""Parsing of one row's question, choices and answer, in users' tables and in the benchmarks' formats."""

from collections.abc import Mapping
from typing import Any

from ...infra.errors import UserError
from .answers import is_possible_answer
from .cells import MISSING_CELL, FormattedNumber, get_cell_text, is_blank
from .columns import BENCHMARK_METADATA, ColumnRoles, assign_roles, check_choice_columns, find_choice_columns
from .list_cells import parse_list_cell
from .questions import MIN_CHOICES, Question

_NESTED_QUESTION_KEYS = ("stem", "choices", "question_concept")
_LIST_ROLES = assign_roles(("choices",))


def parse_question(row: Mapping[str, Any], default_id: str, *, gold_fact: bool = False) -> Question:
    """Return the question in `row`, without its answer. `default_id` applies if it has no id."""
    roles = assign_roles(tuple(row))
    if roles.question is None:
        raise UserError("it has no 'question'")
    stem = row[roles.question]
    if isinstance(stem, Mapping):
        stem = stem.get("stem")
    contexts = [get_cell_text(row[name], f"the context in column {name!r}") for name in roles.contexts]
    if gold_fact:
        contexts.append(get_cell_text(row.get("fact1"), "the gold fact"))
        if not contexts[-1]:
            raise UserError("it has no 'fact1', the gold fact that OpenBookQA's *_complete.jsonl files hold")
    cells, _ = _parse_choices(row, roles)
    return Question(
        id=(_parse_id(row[roles.id]) if roles.id else "") or default_id,
        question=get_cell_text(stem, "the question"),
        choices=tuple(get_cell_text(cell, f"choice {number}") for number, cell in enumerate(cells, 1)),
        context=" ".join(dict.fromkeys(filter(None, contexts))),
    )


def parse_answer(row: Mapping[str, Any]) -> tuple[str, tuple[str, ...]]:
    """Return the answer text in `row` (empty if absent), and the choice labels if its format fixes them."""
    roles = assign_roles(tuple(row))
    cell = row[roles.answer] if roles.answer else None
    if isinstance(cell, list):
        if len(cell) > 1:
            raise UserError(f"it has {len(cell)} answers, and a question must have one")
        cell = cell[0] if cell else None
    text = get_cell_text(cell, "the answer")
    # Hugging Face writes a hidden label as -1.
    if (roles.answer, text) in (("label", "-1"), ("cop", "-1"), ("answerkey", "hidden")):
        text = ""
    if roles.answer != "answerkey" and roles.first_label is None:
        return text, ()
    choices, label_cells = _parse_choices(row, roles)
    if roles.first_label is not None:
        return text, tuple(str(roles.first_label + index) for index in range(len(choices)))
    labels = tuple(get_cell_text(label, "a choice's label") for label in label_cells)
    if labels and not len(choices) == len(labels) == len(set(labels) - {""}):
        raise UserError(f"each choice needs a unique label, and the labels are {list(labels)}")
    return text, labels


def is_template_row(row: Mapping[str, Any]) -> bool:
    """Return whether `row` is a template's unused row, which has only a number or a time limit."""
    roles = assign_roles(tuple(row))
    if not (roles.question and roles.choices and is_blank([row[roles.question]])):
        return False
    return is_blank(cell for name, cell in row.items() if name != roles.id and name not in roles.ignored)


def get_ignored_columns(row: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the names of the columns of `row` that are not read, except a benchmark's metadata."""
    roles = assign_roles(tuple(row))
    ignored = roles.ignored
    if isinstance(nested_question := row.get("question"), Mapping):
        ignored = tuple(name for name in ignored if name not in BENCHMARK_METADATA)
        ignored += tuple(f"question.{key}" for key in nested_question if key not in _NESTED_QUESTION_KEYS)
    if roles.choices and _get_choice_list(row, roles) is not None:
        ignored += roles.choices
    return ignored


def check_short_row(row: Mapping[str, Any], choices: tuple[str, ...], answer: str) -> None:
    """Raise a UserError if `row` has too few cells and an omitted one may have shifted the others left."""
    names = tuple(row)
    if row[names[-1]] is not MISSING_CELL:
        return
    roles = assign_roles(names)
    missing_names = [name for name in names if row[name] is MISSING_CELL]
    if not roles.choices or set(missing_names) <= set(roles.choices):
        return
    last_choice = roles.choices[-1]
    answer_is_last = roles.answer in names[names.index(last_choice) :]
    if answer_is_last and is_possible_answer(answer, choices):
        return
    if row[last_choice] == "" and row[last_choice] is not MISSING_CELL:
        return
    if len(choices) == MIN_CHOICES:
        # No choice was omitted, but an optional cell before them may have been.
        is_shifted = names.index(roles.choices[0]) > 1 and answer_is_last and choices[-1] in ("A", "B")
    elif answer_is_last and names[names.index(last_choice) + 1] == roles.answer:
        indices = range(max(MIN_CHOICES, len(roles.choices) - len(missing_names)), len(choices))
        is_shifted = any(is_possible_answer(choices[index], choices[:index]) for index in indices)
    else:
        is_shifted = True
    if is_shifted:
        raise UserError(
            f"it has {len(names) - len(missing_names)} cells for {len(names)} columns, "
            f"so {choices[-1]!r:.60} may be a choice or belong to a later column. "
            "Keep the separator of each empty cell"
        )


def _parse_id(cell: Any) -> str:
    # A format may pad or prefix an id, but must not round or group its digits.
    if isinstance(cell, FormattedNumber) and str(cell.value) not in cell.partition(".")[0]:
        cell = cell.value
    return get_cell_text(cell, "the id")


def _get_choice_list(row: Mapping[str, Any], roles: ColumnRoles) -> Any:
    """Return the cell that holds all the choices of `row`, or None."""
    nested_question = row.get("question")
    if isinstance(nested_question, Mapping) and "choices" in nested_question:
        cell = nested_question["choices"]
    else:
        cell = row[roles.choice_list] if roles.choice_list else None
    return None if isinstance(cell, str) and not cell.strip() else cell


def _parse_choices(row: Mapping[str, Any], roles: ColumnRoles) -> tuple[list[Any], list[Any]]:
    """Return the choice cells of `row`, and their labels if it has any."""
    choice_list = _get_choice_list(row, roles)
    if isinstance(choice_list, str):
        choice_list = parse_list_cell(choice_list)
    if choice_list is None:
        return _read_choice_columns(row, roles.choices), []
    if isinstance(choice_list, Mapping):
        if "text" in choice_list:
            return convert_to_list(choice_list["text"]), convert_to_list(choice_list.get("label", []))
        cells = {str(key).lower(): cell for key, cell in choice_list.items()}
        names = find_choice_columns(cells)
        if len(names) < len(choice_list):
            raise UserError(f"the keys of 'choices' ({', '.join(cells)}) must be one series, such as A, B, C")
        return _read_choice_columns(cells, names), []
    items = convert_to_list(choice_list)
    if all(isinstance(item, Mapping) and "text" in item for item in items):
        return [item["text"] for item in items], [item["label"] for item in items if "label" in item]
    if all(isinstance(item, Mapping) and item.keys() == {"key", "value"} for item in items):
        return _parse_choices({"choices": {item["key"]: item["value"] for item in items}}, _LIST_ROLES)
    return items, []


def convert_to_list(cell: Any) -> list[Any]:
    items = cell.tolist() if hasattr(cell, "tolist") else cell
    if not isinstance(items, list | tuple):
        raise UserError(f"""'choices' must be a list such as ["yes", "no"], not {cell!r:.60}""")
    return list(items)


def _read_choice_columns(row: Mapping[str, Any], names: tuple[str, ...]) -> list[str]:
    check_choice_columns(names)
    texts = [get_cell_text(row[name], f"the choice in column {name!r}") for name in names]
    # A row may have fewer choices than the table has columns.
    while texts and not texts[-1]:
        texts.pop()
    return texts
