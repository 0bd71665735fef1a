"""Parsing of a list that is written in one cell: in JSON, or as pandas and NumPy print it."""

import ast
import re
from typing import Any

from ...infra.errors import UserError
from .json_files import parse_json

_QUOTED = re.compile(r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'""", re.DOTALL)
_COMMA_IN_NUMBER = re.compile(r"[0-9],[0-9]")
_GROUPED_NUMBER = r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?"
_UNGROUPED_NUMBER = r"[-+]?[0-9]+(?:\.[0-9]+)?"
_ZERO_PADDED_GROUP = re.compile(r"[0-9],0[0-9]")
_SPACED_COMMA = re.compile(r",\s+")


def parse_list_cell(text: str) -> Any:
    """Return the list or mapping that `text` encodes, or `text` itself if it encodes neither."""
    text = text.strip()
    unquoted = _QUOTED.sub('""', text)
    has_grouping_hint = _SPACED_COMMA.search(unquoted) or _ZERO_PADDED_GROUP.search(unquoted)
    if has_grouping_hint and _COMMA_IN_NUMBER.search(unquoted):
        return _split_grouped_numbers(text)
    if re.search(r'""\s+""', unquoted):
        if "," in unquoted:
            raise UserError(f"'choices' lacks a comma between two of its items: {text:.60}")
        # NumPy prints no commas, and Python would concatenate the items.
        text = _QUOTED.sub(r"\g<0>,", text)
    for parse in (parse_json, _parse_python_literal):
        try:
            return parse(text)
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            continue
    return text


def _split_grouped_numbers(text: str) -> list[str]:
    """Split a `text` such as `[1,000, 2,000]`, in which only a comma before a space separates items."""
    items = _SPACED_COMMA.split(text.removeprefix("[").removesuffix("]").strip())
    # [100,200, 300] may be three numbers with uneven spacing.
    is_grouping = _ZERO_PADDED_GROUP.search(text) or all("," in item for item in items)
    are_numbers = all(re.fullmatch(f"{_GROUPED_NUMBER}|{_UNGROUPED_NUMBER}", item) for item in items)
    if len(items) > 1 and is_grouping and are_numbers:
        return items
    raise UserError(
        f"in 'choices' ({text:.60}), a comma between digits may be part of a number or separate two. "
        'Quote each choice, as in ["1,000", "2,000"]'
    )


def _parse_python_literal(text: str) -> Any:
    node = ast.parse(text, mode="eval").body
    value = ast.literal_eval(node)
    if not isinstance(node, ast.List | ast.Tuple):
        return value
    # Numbers stay as written, or the choice 1.50 would become 1.5.
    return [
        ast.get_source_segment(text, item_node) if isinstance(item, int | float | complex) else item
        for item_node, item in zip(node.elts, value, strict=True)
    ]
