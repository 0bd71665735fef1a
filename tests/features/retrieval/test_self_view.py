from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvpqa.features.data.questions import Question
from mvpqa.features.graph.graph import load_graph
from mvpqa.features.retrieval.retriever import Retriever
from mvpqa.features.text.analyzer import STOP_WORDS, lemmatize_word, split_words
from tests.features.graphs import build_graph

CHILD_QUESTION = "A child wants to play, what would they likely want?"
FUN_QUESTION = "What is the feeling of one having fun?"
# The self views in Tables 12 and 13 of Huang et al. (2023).
PAPER_EXAMPLES = [
    *(
        (CHILD_QUESTION, f"child|CapableOf|{tail}")
        for tail in ("fall down", "breathe", "play tag", "become adult")
    ),
    *((FUN_QUESTION, f"having fun|HasSubevent|{tail}") for tail in ("smiling", "laughter")),
    *((FUN_QUESTION, f"having fun|Causes|{tail}") for tail in ("pleasure", "injuries")),
    ("What are candles good for eliminating?", "candle|AtLocation|dark"),
    ("What happens if someone kisses too long?", "kissing|Causes|shortness of breath"),
]
DISTRACTORS = ["child|Desires|play|9", "play|RelatedTo|tag|9", "fun|Causes|smile|9", "dark|Antonym|light|9"]


def get_self_view(graph, question, choice, **settings):
    [[pair, _]] = Retriever.build(graph, **settings).retrieve([Question("q", question, (choice, "zzz"))])
    return pair.self_view and "|".join(pair.self_view)


@pytest.mark.parametrize(("question", "edge"), PAPER_EXAMPLES)
def test_paper_examples(question, edge):
    graph = build_graph(*(edge for _, edge in PAPER_EXAMPLES), *DISTRACTORS)
    assert get_self_view(graph, question, edge.split("|")[2]) == edge


@pytest.mark.slow
def test_paper_examples_on_conceptnet(public_data):
    graph = load_graph(str(public_data / "conceptnet-subset.csv.gz"))
    # ConceptNet has a longer inflection of the same edge, or a second relation between the same concepts.
    substitutions = {
        "child|CapableOf|play tag": "children|CapableOf|play tag",
        "child|CapableOf|become adult": "children|CapableOf|become adults",
        "having fun|HasSubevent|smiling": "having fun|Causes|smiling",
        "having fun|HasSubevent|laughter": "having fun|Causes|laughter",
    }
    actual = [get_self_view(graph, question, edge.split("|")[2]) for question, edge in PAPER_EXAMPLES]
    assert actual == [substitutions.get(edge, edge) for _, edge in PAPER_EXAMPLES]


def test_fallback_edge_weights_relations_by_inverse_frequency():
    # N = 6. AtLocation: 4 x 6/3 = 8. IsA: 3 x 6/2 = 9. Desires: 1.4 x 6/1 = 8.4. Incoming edges do not count.
    location_edges = ["dog|AtLocation|kennel|4", "dog|AtLocation|park|1", "dog|AtLocation|porch|1"]
    other_edges = ["dog|IsA|pet|3", "dog|IsA|mammal|2", "puppy|IsA|dog|50"]
    assert (
        get_self_view(build_graph(*location_edges, *other_edges, "dog|Desires|bone|1.4"), "Which one?", "dog")
        == "dog|IsA|pet"
    )
    assert (
        get_self_view(build_graph(*location_edges, *other_edges, "dog|Desires|bone|1.6"), "Which one?", "dog")
        == "dog|Desires|bone"
    )


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        (["cream|R|bowl|9", "bowl|R|ice cream|1"], "bowl|R|ice cream"),
        (["cream|A|bowl|1", "cream|B|bowl|2"], "cream|B|bowl"),
        (["cream|B|bowl", "cream|A|bowl"], "cream|A|bowl"),
        (["cream|A|bowl", "bowl|B|cream"], "bowl|B|cream"),
        (["spoon|R|bowl"], None),
    ],
)
def test_edges_rank_by_length_weight_and_name_in_any_row_order(edges, expected):
    assert {
        get_self_view(build_graph(*order), "Where does ice cream go?", "bowl")
        for order in (edges, edges[::-1])
    } == {expected}


def test_paper_rule_links_longest_concept_in_dictionary(tmp_path):
    graph = build_graph("cat|AtLocation|sofa", "sofa|IsA|seat", "afternoon|IsA|time")
    question = "Afternoon cat?"
    assert get_self_view(graph, question, "sofa") == "cat|AtLocation|sofa"
    assert get_self_view(graph, question, "sofa", rule="paper") == "sofa|IsA|seat"
    (tmp_path / "words.txt").write_text("Cat\nsofa\n")
    assert (
        get_self_view(graph, question, "sofa", rule="paper", dictionary=tmp_path / "words.txt")
        == "cat|AtLocation|sofa"
    )


def get_reference_self_view(edges, question, choice):
    names = sorted({name for head, _, tail, _ in edges for name in (head, tail)})

    def link_concepts(text):
        tokens = split_words(text)
        spans = [tokens[a:b] for a in range(len(tokens)) for b in range(a + 1, len(tokens) + 1)]
        spans = [span for span in spans if span == tokens or set(span) - STOP_WORDS]
        hits = [
            (s, name)
            for s in spans
            for name in names
            if [*map(lemmatize_word, s)] == [*map(lemmatize_word, name.split())]
        ]
        return [name for *_, name in sorted((-len(" ".join(s)), s != name.split(), name) for s, name in hits)]

    stem_concepts = link_concepts(question)
    choice_concepts = link_concepts(choice)
    concept_pairs = {*product(stem_concepts, choice_concepts), *product(choice_concepts, stem_concepts)}
    connecting_edges = [edge for edge in edges if (edge[0], edge[2]) in concept_pairs]
    if connecting_edges:
        return min(connecting_edges, key=lambda e: (-len(e[0] + e[2]), -e[3], e[0], e[2], e[1]))[:3]
    for concept in choice_concepts:
        if outgoing := [edge for edge in edges if edge[0] == concept]:
            counts = Counter(edge[1] for edge in outgoing)
            return min(outgoing, key=lambda e: (-e[3] / counts[e[1]], e[2], e[1]))[:3]
    return None


def generate_phrases(max_words):
    vocabulary = st.sampled_from(["cat", "cats", "the", "run", "ran", "home", "ice", "of"])
    return st.lists(vocabulary, min_size=1, max_size=max_words).map(" ".join)


@given(
    st.dictionaries(
        st.tuples(generate_phrases(2), st.sampled_from("AB"), generate_phrases(2)).filter(
            lambda edge: edge[0] != edge[2]
        ),
        st.integers(1, 3),
        min_size=1,
        max_size=25,
    ),
    st.lists(
        st.tuples(generate_phrases(4), st.tuples(generate_phrases(3), generate_phrases(2))),
        min_size=1,
        max_size=6,
    ),
)
def test_batched_self_view_matches_reference(weights, texts):
    edges = [(*edge, weight) for edge, weight in weights.items()]
    graph = build_graph(*("|".join(map(str, edge)) for edge in edges))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mvpqa.features.retrieval.self_view._CONCEPT_PAIR_BATCH_SIZE", 5)
        actual = Retriever.build(graph).retrieve([Question("q", *text) for text in texts])
    expected = [
        [get_reference_self_view(edges, question, choice) for choice in choices]
        for question, choices in texts
    ]
    assert [[pair.self_view for pair in pairs] for pairs in actual] == expected


@pytest.mark.parametrize(
    ("question", "relation"),
    [
        ("Who wrote Stoker?", "written_by"),
        ("The director of Stoker?", "directed_by"),
        ("Stoker's stars?", "starredActors"),
    ],
)
def test_relevant_rule_picks_the_relation_that_the_question_names(question, relation):
    relations = "directed_by", "written_by", "starredActors"
    graph = build_graph(
        *(f"{head}|{name}|{tail}" for name in relations for head, tail in (("stoker", "ann"), ("bob", "cy")))
    )
    [[connected, unconnected]] = Retriever.build(graph, rule="relevant").retrieve(
        [Question("q", question, ("Ann", "Bob"))]
    )
    assert (connected.self_view, unconnected.self_view) == (
        ("stoker", relation, "ann"),
        ("bob", relation, "cy"),
    )
