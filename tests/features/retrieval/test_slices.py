import pytest

from mvpqa.features.data.questions import Question
from mvpqa.features.retrieval.retriever import Retriever
from mvpqa.features.retrieval.slices import slice_by_column, slice_by_coverage, slice_by_wording
from tests.features.graphs import build_graph

ANIMALS = ["ant", "bee", "cat", "dog", "elk", "fox", "hen", "owl", "pig", "rat"]
RETRIEVER = Retriever.build(build_graph(*(f"{name}|IsA|animal" for name in ANIMALS), "hen|AtLocation|farm"))


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("Which knot is a notable one?", []),
        ("What can't fly?", ["Negation"]),
        ("What DOESN’T fly?", ["Negation"]),
        ("Which is not a sandy order?", ["Negation"]),
        ("Salt and what is likely?", ["Conjunction", "Hedge"]),
        ("What is in a box on a shelf at home?", ["3 or more prepositional phrases"]),
        ("What is the lid of a box in town for?", []),
        (", ".join([*ANIMALS[1:], "ants"]), ["10 or more entities"]),
        (" ".join([*ANIMALS[1:], "bees", "zebra"]), []),
    ],
)
def test_wording_slices_match_stem(text, expected_names):
    slices = slice_by_wording([Question("q", text, ("not", "and"))], RETRIEVER.graph)
    assert [entry.name for entry in slices if entry.mask[0]] == expected_names


def test_coverage_slices_partition_questions():
    choices = [("farm", "sea"), ("farm", "animal"), ("sea", "farm"), ("sea", "cat")]
    questions = [Question("q", "Where is a hen?", pair, 0) for pair in choices]
    slices = slice_by_coverage(questions, RETRIEVER.find_connected_choices(questions))
    assert [entry.mask for entry in slices] == [[row == column for column in range(4)] for row in range(4)]
    assert slices[0].name == "The answer alone"


def test_column_slices_partition_questions_however_many_values_there_are():
    cells = [None, *({"kind": value} for value in ["common", "common", *map(str, range(60))])]
    slices = slice_by_column([Question("q", "Why?", ("x", "y"), cells=row) for row in cells], "kind")
    sizes = [(entry.name, sum(entry.mask)) for entry in slices]
    assert [*sizes[:2], sizes[-1]] == [("common", 2), ("(empty)", 1), ("(other)", 12)]
    assert {*map(sum, zip(*(entry.mask for entry in slices), strict=True))} == {1}
