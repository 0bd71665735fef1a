from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from mvpqa.features.data.questions import Question
from mvpqa.features.retrieval.relation_paths import MAX_PATHS, get_path_triples, mark_valid_paths
from mvpqa.features.retrieval.retriever import Retriever
from tests.features.graphs import NAMES, RANDOM_GRAPHS, build_graph, list_relation_sequences


def find_links(graph, *questions):
    pairs = Retriever.build(graph, rule="relevant", finds_relation_paths=True).retrieve(questions)
    return [[pair.links for pair in choices] for choices in pairs]


@given(RANDOM_GRAPHS, st.lists(st.tuples(st.lists(NAMES, min_size=1, max_size=2), NAMES, NAMES), max_size=3))
def test_each_sequence_is_stored_once_with_its_walk_count(graph, texts):
    questions = [Question("q", " ".join(stem), tuple(choices)) for stem, *choices in texts]
    for (stem, *choices), links in zip(texts, find_links(graph, *questions), strict=True):
        assert mark_valid_paths(graph, [pair.records for pair in links]).all()
        for choice, pair in zip(choices, links, strict=True):
            expected = Counter(
                (start, sequence)
                for start, name in enumerate(stem)
                for sequence in list_relation_sequences(graph, name, choice)
            )
            relations = graph.get_step_relations(pair.paths["steps"]).tolist()
            sequences = [
                tuple((graph.relations[r // 2], bool(r % 2)) for r in row if r >= 0) for row in relations
            ]
            keys = zip(pair.paths["start"].tolist(), sequences, strict=True)
            assert sorted(zip(keys, pair.paths["walk_count"].tolist(), strict=True)) == sorted(
                expected.items()
            )


def test_stored_walk_avoids_hubs():
    hub_edges = (f"leaf{index}|in|a hub" for index in range(5))
    graph = build_graph("ann|in|a hub", "bob|in|a hub", "ann|in|club", "bob|in|club", *hub_edges)
    [[bob, unknown]] = find_links(graph, Question("q", "Who is with Ann?", ("Bob", "Zed")))
    assert get_path_triples(graph, bob.paths) == [(("ann", "in", "club"), ("bob", "in", "club"))]
    assert (bob.stem_entities, bob.choice_entities, bob.paths["walk_count"]) == (("ann",), ("bob",), [2])
    assert unknown == (("ann",), (), b"")


def test_short_paths_survive_the_cap():
    hops = ("ann", "x"), ("x", "y"), ("y", "bob")
    graph = build_graph(
        "ann|r9|bob", *(f"{head}|r{index}|{tail}" for head, tail in hops for index in range(5))
    )
    [[bob, _]] = find_links(graph, Question("q", "Ann?", ("Bob", "Zed")))
    assert [*map(len, get_path_triples(graph, bob.paths))] == [1] + [3] * (MAX_PATHS - 1)


def test_sequence_that_the_question_names_survives_the_cap():
    verbs = "admires", "employs", "fears", "teaches", "visits"
    hops = ("ann", "x"), ("x", "y"), ("y", "bob")
    graph = build_graph(*(f"{head}|{verb}|{tail}" for head, tail in hops for verb in verbs))
    [[bob, _]] = find_links(
        graph, Question("q", "Whom does a visitor of Ann's visitor visit?", ("Bob", "Zed"))
    )
    assert [edge.relation for edge in get_path_triples(graph, bob.paths)[0]] == ["visits"] * 3
