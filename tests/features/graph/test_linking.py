import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvpqa.features.data.questions import Question
from mvpqa.features.graph.linking import Linker
from mvpqa.features.retrieval.retriever import Retriever
from mvpqa.features.text.analyzer import STOP_WORDS, lemmatize_word, split_words
from tests.features.graphs import build_graph

WORDS = st.sampled_from(
    ["the", "no", "ice", "cream", "creams", "ran", "run", "café", "007", "c++", "-5", "dog's"]
)


def generate_phrases(max_words):
    return st.lists(st.lists(WORDS, max_size=max_words).map(" ".join), max_size=8)


@given(generate_phrases(3), generate_phrases(8))
def test_linker_matches_reference_lemma_ngram_search(names, texts):
    expected = set()
    for text_index, words in enumerate(map(split_words, texts)):
        ngrams = [words[start:end] for end in range(len(words) + 1) for start in range(end)]
        ngrams = [ngram for ngram in ngrams if ngram == words or not STOP_WORDS.issuperset(ngram)]
        lemmas = [[*map(lemmatize_word, ngram)] for ngram in ngrams]
        for concept, name in enumerate(names):
            if [*map(lemmatize_word, split_words(name))] in lemmas:
                expected.add((text_index, concept))
    mentions = Linker.build(pa.array(names, pa.string())).link(texts)
    assert sorted(zip(*mentions, strict=True)) == sorted(expected)


def link_names(names, text):
    return [names[concept] for concept in Linker.build(pa.array(names)).link([text]).concept]


def test_linking_normalises_inflection_case_and_punctuation():
    names = ["child", "children", "is", "knot", "no", "run away", "t-shirt", "what"]
    assert link_names(names, "What? The CHILDREN ran away, in T shirts!") == [
        "children",
        "child",
        "run away",
        "t-shirt",
    ]
    assert link_names(names, "No.") == ["no"]
    assert link_names(names, "run") == link_names(names, "?") == []


def get_self_view_tails(graph, question, choices):
    [pairs] = Retriever.build(graph).retrieve([Question("q", question, tuple(choices))])
    return [pair.self_view and pair.self_view.tail for pair in pairs]


@pytest.mark.parametrize(
    "names",
    [
        ["C", "C++", "C#", "C♯"],
        ["5", "-5", "+5", "5%", "$5", "€5", "5!", ".5", "0.5"],
        ["3", "14", "3.14", "3/14", "3:14", "314"],
        ["A", "A+", "A-", "A*", "AB-"],
        ["CO", "Co", "co"],
        ["MW", "mW"],
        ["Turkey", "turkey"],
        ["Am", "Be", "As", "I"],
        ["Na", "Na+", "COO", "COO-"],
        ["NET", ".NET"],
        ["Yahoo", "Yahoo!"],
        ["10²", "102"],
        ["दिल", "दाल", "दल"],
        ["ปา", "ป่า", "ป้า"],
        ["<", ">", "=", "?", "!", "♥", "♠"],
    ],
    ids=" ".join,
)
def test_similar_names_link_to_distinct_concepts(names):
    tails = [f"tail{index}" for index in range(len(names))]
    graph = build_graph(*(f"{name}|IsA|{tail}" for name, tail in zip(names, tails, strict=True)))
    assert get_self_view_tails(graph, "Which is it", names) == tails


@pytest.mark.parametrize(
    "names", [["C", "C++", "C#"], ["5", "-5"], ["CO", "Co"], ["दिल", "दाल"]], ids=" ".join
)
def test_stem_links_only_the_matching_homograph(names):
    graph = build_graph(*(f"{name}|IsA|tail{index}" for index, name in enumerate(names)))
    choices = tuple(f"tail{index}" for index in range(len(names)))
    questions = [Question("q", f"What is ({name}), really?", choices) for name in names]
    assert Retriever.build(graph).find_connected_choices(questions) == [
        [a == b for b in names] for a in names
    ]


def test_surrounding_punctuation_and_case_are_ignored():
    choices = [
        "River.",
        "(river)",
        '"RIVER"',
        "*river*",
        "rivers!",
        "river-",
        "_river_",
        "ri\u00adver",
        "#river",
    ]
    assert get_self_view_tails(build_graph("river|IsA|water"), "Which", choices) == ["water"] * len(choices)
    graph = build_graph("-5|IsA|negative", "ice-cream|IsA|food", "h2o|IsA|water")
    assert get_self_view_tails(graph, "Which", ["\u22125", "Ice cream", "H₂O", "5"]) == [
        "negative",
        "food",
        "water",
        None,
    ]


def test_case_insensitive_fallback_and_case_sensitive_plurals():
    graph = build_graph("Apple|IsA|company", "apple|IsA|fruit")
    assert get_self_view_tails(graph, "Which fruit", ["APPLE", "apples", "Apples"]) == [
        "fruit",
        "fruit",
        "company",
    ]


def test_capitalised_head_column_does_not_split_concepts():
    assert build_graph("Bee|In|hive", "Hive|Has|bee").concepts.to_pylist() == ["bee", "hive"]
    assert build_graph("CO|IsA|gas", "metal|Has|Co").concepts.to_pylist() == ["CO", "Co", "gas", "metal"]
