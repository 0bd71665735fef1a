"""The column names that question and graph files use for each role, and a user's own mapping."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from ...infra.errors import UserError

# Each role's column names, in order of precedence. They are compared by `get_column_key`.
COLUMN_SYNONYMS = {
    "question": (
        *("question", "question_stem", "goal", "ctx"),
        *("question_text", "stem", "prompt", "query", "sentence"),
    ),
    # Never a column that leaks the answer, such as explanation, support, rationale or fact1.
    "context": (
        *("context", "context_text", "passage", "passage_text", "reading_passage", "article", "paragraph"),
        *("story", "narrative", "excerpt", "dialogue", "scenario", "situation", "vignette", "stimulus"),
        *("premise", "ctx"),
    ),
    "choices": ("choices", "endings", "options", "answer_choices", "answer_options"),
    "distractors": ("distractors", "incorrect_answers", "wrong_answers"),
    "answer": (
        *("answer", "answer_key", "correct_answer", "correct_option", "correct_choice", "right_answer"),
        *("answer_idx", "answer_index", "answer_label", "answer_letter", "gold_label", "gold", "correct"),
        *("label", "cop", "correct_index", "correct_answer(s)"),
    ),
    "id": ("id",),
    "head": (
        *("head", "subject", "node1", "x_name", "head_name", "source_name", "source_node", "head_entity"),
        *("entity1", "source", "from", "src", "start", "x_index", "head_id", "source_id", ":start_id"),
    ),
    "relation": (
        *("relation", "predicate", "relationship", "relation_name", "relation_type", "rel", "edge_type"),
        *("property", "label", "metaedge", "edge", "interaction", "display_relation", "type", ":type"),
    ),
    "tail": (
        *("tail", "object", "node2", "y_name", "tail_name", "target_name", "target_node", "tail_entity"),
        *("entity2", "target", "to", "dst", "end", "y_index", "tail_id", "target_id", ":end_id"),
    ),
    "weight": ("weight",),
}
QUESTION_ROLES = ("question", "context", "choices", "distractors", "answer", "id")
EDGE_ROLES = ("head", "relation", "tail", "weight")
_MULTI_COLUMN_ROLES = ("context", "choices", "distractors")

# Role -> lower-case column names.
ColumnMapping = Mapping[str, tuple[str, ...]]

# Instructions in a quiz template's header, as in "Answer 1 - max 75 characters" and "Answer 3 (optional)".
_INSTRUCTION = re.compile(r"(?:\s[-\u2013]\s|\()(?:max\b|choose\b|optional\b|only include\b).*", re.DOTALL)
_SEPARATORS = re.compile(r"[\s_-]+")
_ENTRY_SEPARATOR = re.compile(r",(?=\s*\w+\s*[:=])")


def get_column_key(name: str) -> str:
    """Return `name` in lower case, without spaces, "_", "-" or a template's instructions."""
    return _SEPARATORS.sub("", _INSTRUCTION.sub("", name.lower()))


def match_synonyms(names: Collection[str], role: str) -> list[str]:
    """Return those column `names` that are synonyms of `role`, in order of precedence."""
    keys = [(get_column_key(name), name) for name in names]
    synonym_keys = map(get_column_key, COLUMN_SYNONYMS[role])
    return [name for synonym_key in synonym_keys for key, name in keys if key == synonym_key]


def get_header_names(roles: Iterable[str], mapping: ColumnMapping) -> dict[str, str]:
    """Return the role of each column name that marks a header with one of `roles`."""
    return {name: role for role in roles for name in mapping.get(role) or COLUMN_SYNONYMS[role]}


@lru_cache(maxsize=16)
def parse_column_mapping(columns: str, roles: tuple[str, ...]) -> ColumnMapping:
    """Return the entries for `roles` in a `columns` setting, such as `question:Item,choices:Yes+No`."""
    mapping: dict[str, tuple[str, ...]] = {}
    for entry in [] if columns == "auto" else _ENTRY_SEPARATOR.split(columns):
        role, *values = (part.strip().lower() for part in re.split("[:=]", entry, maxsplit=1))
        names = values[0].split("+") if values and role in _MULTI_COLUMN_ROLES else values
        if role not in COLUMN_SYNONYMS or role in mapping or not names or not all(map(str.strip, names)):
            raise UserError(
                f"columns={columns} is not allowed at {entry!r}: it should be ROLE:COLUMN entries between "
                f"commas, each role once. The roles are {', '.join(COLUMN_SYNONYMS)}"
            )
        mapping[role] = tuple(map(str.strip, names))
    return {role: mapping[role] for role in roles if role in mapping}


def format_column_mapping(mapping: Mapping[str, Sequence[str]]) -> str:
    """Return `mapping` as a `columns` setting."""
    return ",".join(f"{role}:{'+'.join(names)}" for role, names in mapping.items()) or "auto"


def replace_edge_columns(columns: str, graph_columns: str) -> str:
    """Return the setting with the question roles of `columns` and the edge roles of `graph_columns`."""
    question_mapping = parse_column_mapping(columns, QUESTION_ROLES)
    return format_column_mapping({**question_mapping, **parse_column_mapping(graph_columns, EDGE_ROLES)})


def find_mapped_column(names: Collection[str], role: str, mapped_name: str) -> str:
    """Return the one of the column `names` that the `columns` setting calls `mapped_name`."""
    if mapped_name in names:
        return mapped_name
    for name in names:
        if get_column_key(name) == get_column_key(mapped_name):
            return name
    raise UserError(f"columns= names {mapped_name!r} as the {role}, but {list_columns(names)}")


def list_columns(names: Iterable[str]) -> str:
    return f"its columns are {', '.join(f'{name!r:.42}' for name in [*names][:40])}"


def suggest_mapping(names: Collection[str], guess: Mapping[str, Sequence[str]]) -> str:
    """Return the advice to map the column `names`, with `guess` as a setting that a shell accepts."""
    setting = format_column_mapping({role: columns or ["COLUMN"] for role, columns in guess.items()})
    advice = f"Give their roles, as in columns={shlex.quote(' '.join(setting.split())[:400])}"
    return f"I{list_columns(names)[1:]}. {advice}"
