import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvpqa.features.data.questions import Question
from mvpqa.features.retrieval.retriever import Retriever
from tests.features.graphs import EDGES, NAMES, build_graph

# The names have equal length, so the best mention is the first alphabetically.
TEXT = st.lists(NAMES, min_size=1, max_size=3)


def find_reference_paths(weights, stem, choice):
    def find_best_edge(names, middle):
        for name in sorted(names):
            if edges := [edge for edge in weights if {edge[0], edge[2]} == {name, middle}]:
                return min(edges, key=lambda edge: (-weights[edge], edge[0], edge[2], edge[1]))
        return None

    def get_degree(name):
        return len({frozenset(edge[::2]) for edge in weights if name in edge[::2]})

    middles = {name for edge in weights for name in edge[::2]} - {*stem, *choice}
    ranked = sorted(middles, key=lambda name: (get_degree(name), name))
    return tuple(
        filter(all, ((find_best_edge(stem, m), find_best_edge({*choice} - {*stem}, m)) for m in ranked))
    )


@given(
    st.dictionaries(EDGES, st.integers(1, 2), min_size=1, max_size=25),
    st.lists(st.tuples(TEXT, TEXT, TEXT), max_size=5),
)
def test_paths_match_reference(weights, texts):
    graph = build_graph(*(f"{'|'.join(edge)}|{weight}" for edge, weight in weights.items()))
    questions = [Question("q", " ".join(stem), tuple(map(" ".join, choices))) for stem, *choices in texts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mvpqa.features.retrieval.question_batch._GRAPH_BATCH_SIZE", 2)
        retrieved = Retriever.build(graph, finds_paths=True).retrieve(questions)
    assert [[pair.paths for pair in pairs] for pairs in retrieved] == [
        [find_reference_paths(weights, stem, choice) for choice in choices] for stem, *choices in texts
    ]


def test_multi_hop_view_selects_path_through_lowest_degree_concept():
    graph = build_graph(
        *("candle|AtLocation|dark", "candle|IsA|light", "light|Antonym|dark"),
        *("candle|IsA|thing", "dark|IsA|thing", "shelf|IsA|thing"),
    )
    question = Question("q", "What are candles good for eliminating?", ("dark", "shelf"))
    [[dark, _]] = Retriever.build(graph, finds_paths=True).retrieve([question])
    assert dark.select_views("multi-hop", 1, 0).to_json()["paths"] == [
        [["candle", "IsA", "light"], ["light", "Antonym", "dark"]]
    ]
    assert "light" in dark.select_views("multi-hop", 1, 0).format_knowledge()
    assert "light" not in dark.select_views("multi", 1, 0).format_knowledge()


def test_relevant_rule_ranks_paths_by_the_relations_that_the_question_names():
    graph = build_graph("ann|knows|bob", "bob|knows|cy", "ann|employs|dee", "dee|teaches|cy", "dee|knows|eve")
    retriever = Retriever.build(graph, rule="relevant", finds_paths=True)
    stems = "Whom does Ann's employee teach?", "Whom does someone known to Ann know?"
    retrieved = retriever.retrieve([Question("q", stem, ("Cy", "Zed")) for stem in stems])
    assert [pairs[0].paths[0][0].tail for pairs in retrieved] == ["dee", "bob"]
