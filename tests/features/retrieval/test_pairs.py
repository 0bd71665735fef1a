import pytest

from mvpqa.features.graph.graph import Triple
from mvpqa.features.retrieval.pairs import Pair

IS_A = Triple("a", "IsA", "b")
AT_LOCATION = Triple("c", "AtLocation", "d")
MADE_OF = Triple("e", "made_of", "f")


@pytest.mark.parametrize(
    ("views", "m", "fact_count", "expected"),
    [
        ("none", 2, 0, ""),
        ("self", 2, 0, "a is a b"),
        ("consensus", 2, 0, "c at location d; a is a b"),
        ("multi", 2, 0, "a is a b; c at location d"),
        ("multi", 3, 1, "fact; a is a b; c at location d; e made of f"),
    ],
)
def test_knowledge_text_has_only_the_selected_views(views, m, fact_count, expected):
    pair = Pair("stem", "choice", IS_A, (AT_LOCATION, IS_A, MADE_OF), ("fact",))
    assert pair.select_views(views, m, fact_count).format_knowledge() == expected


def test_sentences_verbalise_conceptnet_relations_and_split_other_names():
    pair = Pair("stem", "choice", AT_LOCATION, (MADE_OF, Triple("g", "TreatedBy", "h")))
    assert pair.format_knowledge(as_sentences=True) == "C is found in d. E is made of f. G treated by h."
