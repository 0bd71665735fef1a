import pytest

from mvpqa.features.data.readers import parse_request_row
from mvpqa.infra.errors import UserError


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("[1,500, 2,500.50]", ("1,500", "2,500.50")),
        ("[500, 1,000, 1,000,000]", ("500", "1,000", "1,000,000")),
        ("[100,200,300]", ("100", "200", "300")),
        ("[0.5,0.25,0]", ("0.5", "0.25", "0")),
        ('["1,000", "2,000"]', ("1,000", "2,000")),
        ("[1.50, 'it\\'s 1,000', -2, 1e3]", ("1.50", "it's 1,000", "-2", "1e3")),
        ("['a, b' \"it's\"\n 'c']", ("a, b", "it's", "c")),
    ],
)
def test_choice_list_in_one_cell_is_parsed(cell, expected):
    assert parse_request_row({"question": "Which?", "choices": cell}, "0").choices == expected


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ("[1,000,2,000]", "a comma between digits"),
        ("[1,5, 2,5]", "a comma between digits"),
        ("[100,200, 300]", "a comma between digits"),
        ("['a' 'b', 'c']", "lacks a comma"),
        (["x", "y", None], "choice 3 is empty"),
        (["x", "y", float("nan")], "choice 3 is empty"),
        (["x", {"text": "y"}], "choice 2 is stored as a dict"),
        ([{"x": 1}, {"y": 2}], "choice 1 is stored as a dict"),
        (["x", ["y"]], "choice 2 is stored as a list"),
        ({"A": "x", "B": "y", "other": "z"}, "the keys of 'choices'"),
    ],
)
def test_ambiguous_or_non_text_choices_are_rejected(choices, message):
    with pytest.raises(UserError, match=message):
        parse_request_row({"question": "Which?", "choices": choices}, "0")
