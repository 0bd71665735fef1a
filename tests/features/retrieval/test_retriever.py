import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvpqa.features.data.questions import Question
from mvpqa.features.graph.graph import Triple
from mvpqa.features.retrieval.retriever import Retriever
from tests.features.graphs import build_graph

GRAPH = build_graph(
    "fish|AtLocation|river", "fish|Desires|worm", "bird|AtLocation|nest", "cow|AtLocation|barn"
)
TRAIN = [
    Question("1", "Where does a fish swim?", ("river", "nest"), 0),
    Question("2", "What will a hungry fish bite?", ("barn", "worm"), 1),
    Question("3", "Where does a bird sleep?", ("nest", "river"), 0),
    Question("4", "Where does a cow shelter?", ("barn", "nest"), 0),
    Question("5", "How fast do dolphins swim?", ("quickly", "never"), 0),
]
QUESTION = Question("1", "Which fish can swim far?", ("salmon", "a worm to bite"))


def test_consensus_view_has_self_views_of_nearest_pool_entries():
    [[salmon, worm]] = Retriever.build(GRAPH, TRAIN).retrieve([QUESTION])
    river = Triple("fish", "AtLocation", "river")
    bait = Triple("fish", "Desires", "worm")
    assert salmon.consensus_view == (river, None, bait)
    assert worm.consensus_view == (bait, river, None)
    assert salmon.select_views("multi", 2, 0).to_json()["consensus_view"] == [list(river)]


NOUNS = ["fish", "bird", "cow", "dog", "bee"]


@given(
    st.lists(st.lists(st.sampled_from(NOUNS), min_size=1, max_size=3).map(" ".join), min_size=1, max_size=12),
    st.sampled_from([str, str.upper, lambda text: f"  {text.replace(' ', ',  ')}?!"]),
)
def test_answer_leaks_into_neither_consensus_view_nor_self_view(stems, reformat):
    # Each answer has a unique edge, which identifies the pool entry of a consensus edge.
    graph = build_graph(*(f"answer{n}|Marks|entry{n}" for n in range(len(stems))))
    train = [Question(str(n), stem, (f"answer{n}", "other"), 0) for n, stem in enumerate(stems)]
    queries = [replace(question, id="new", question=reformat(question.question)) for question in train]
    retrieved = Retriever.build(graph, train, depth=12).retrieve(queries)
    for stem, pairs in zip(stems, retrieved, strict=True):
        sources = {int(edge.tail.removeprefix("entry")) for edge in pairs[0].consensus_view}
        assert sources == {
            n for n, other in enumerate(stems) if other != stem and {*other.split()} & {*stem.split()}
        }

    flipped = [replace(question, answer=1) for question in train]
    retrieved_flipped = Retriever.build(graph, flipped).retrieve(flipped)
    assert [[pair.self_view for pair in pairs] for pairs in retrieved_flipped] == [
        [p.self_view for p in pairs] for pairs in retrieved
    ]


@pytest.mark.parametrize(
    ("stem", "is_neighbour"),
    [
        ("301. Where does a bird sleep? (2 points)", False),
        ("Where does the bird usually slepe", False),
        ("Where does a cow sleep?", True),
        ("Where does a bird not sleep?", True),
        ("Where do 2 birds sleep?", True),
    ],
)
def test_near_duplicates_are_excluded_from_neighbours(stem, is_neighbour):
    [[answers, _]] = Retriever.build(GRAPH, [TRAIN[2]]).find_neighbour_answers(
        [replace(TRAIN[2], question=stem)], 3
    )
    assert answers == ["nest"] * is_neighbour


@pytest.mark.parametrize(
    ("views", "m", "fact_count", "expected"),
    [
        ("none", 3, 0, (False, 0, 0)),
        ("self", 3, 3, (True, 0, 1)),
        ("multi-hop", 3, 0, (True, 0, 0)),
        ("multi", 0, 0, (True, 0, 0)),
        ("consensus", 0, 0, (False, 0, 0)),
        ("consensus", 3, 1, (True, 5, 1)),
        ("multi", 1, 0, (True, 5, 0)),
    ],
)
def test_prune_drops_unused_data_and_preserves_model_input(views, m, fact_count, expected):
    original = Retriever.build(GRAPH, TRAIN, ["salmon swim"], finds_paths=True, excludes_siblings=True)
    pruned = original.prune(views, m, fact_count)
    assert (pruned.graph is not None, len(pruned.pool), len(pruned.book)) == expected
    assert len(pruned.pool_choices) == len(pruned.pool)
    assert pruned.source_fingerprint == original.fingerprint
    assert pruned.get_question_key(QUESTION) == original.get_question_key(QUESTION)
    inputs = [
        [pair.select_views(views, m, fact_count) for pair in r.retrieve([QUESTION])[0]]
        for r in (original, pruned)
    ]
    assert inputs[0] == inputs[1]


def test_pruned_retriever_finds_only_m_neighbours():
    original = Retriever.build(GRAPH, TRAIN)
    full, pruned = (r.retrieve([QUESTION])[0][0] for r in (original, original.prune("consensus", 1, 0)))
    assert len(full.consensus_view) > 1
    assert pruned.consensus_view == full.consensus_view[:1]


def test_same_question_with_different_context_is_a_neighbour():
    [[pair, _]] = Retriever.build(GRAPH, TRAIN).retrieve([replace(TRAIN[2], context="It is night.")])
    assert pair.consensus_view == (("bird", "AtLocation", "nest"),)


def test_fingerprint_depends_on_content_but_not_order_or_ids():
    fingerprint = Retriever.build(GRAPH, TRAIN).fingerprint
    assert (
        Retriever.build(GRAPH, [replace(q, id="x") for q in TRAIN[::-1]], depth=3).fingerprint == fingerprint
    )
    variants = [
        Retriever.build(build_graph("fish|AtLocation|river"), TRAIN),
        Retriever.build(GRAPH, TRAIN[1:]),
        Retriever.build(GRAPH, [replace(TRAIN[0], answer=1), *TRAIN[1:]]),
        Retriever.build(GRAPH, TRAIN, ["a fact"]),
        Retriever.build(GRAPH, TRAIN, rule="paper"),
        Retriever.build(GRAPH, TRAIN, depth=11),
        Retriever.build(None, TRAIN),
    ]
    assert len({fingerprint, *(other.fingerprint for other in variants)}) == 8


def test_save_and_load_preserve_rows_and_facts(tmp_path):
    retriever = Retriever.build(GRAPH, TRAIN, ["salmon swim upstream", "the sun is a star", "ice is cold"])
    retriever.save(tmp_path / "saved")
    loaded = Retriever.load(tmp_path / "saved")
    assert loaded.fingerprint == retriever.fingerprint
    assert loaded.retrieve([QUESTION]) == retriever.retrieve([QUESTION])
    assert loaded.retrieve([QUESTION])[0][0].facts == ("salmon swim upstream",)
    assert loaded.retrieve([]) == []


def test_saving_a_format_1_retriever_reproduces_its_settings(tmp_path):
    directory = Path(__file__).parents[2] / "stored" / "format-1" / "mvp" / "retriever"
    Retriever.load(directory).save(tmp_path / "saved")
    expected = json.loads((directory / "retriever.json").read_text())
    expected |= {"analyzer": 1, "source_fingerprint": None}
    assert json.loads((tmp_path / "saved" / "retriever.json").read_text()) == expected


def test_excludes_siblings_skips_entries_that_share_two_choices(tmp_path):
    question = Question("q", "Where is the fish or bird?", ("River", "nest", "sea"))
    assert len(Retriever.build(GRAPH, TRAIN).retrieve([question])[0][0].consensus_view) == 3
    Retriever.build(GRAPH, TRAIN, excludes_siblings=True).save(tmp_path / "saved")
    retriever = Retriever.load(tmp_path / "saved")
    other = replace(question, choices=("River", "sea"))
    assert retriever.find_neighbour_answers([question, other], 5)[0][0] == ["worm"]
    assert [len(pairs[0].consensus_view) for pairs in retriever.retrieve([question, other])] == [1, 3]
    assert retriever.get_question_key(question) != retriever.get_question_key(other)
