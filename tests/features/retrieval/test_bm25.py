import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rank_bm25 import BM25Okapi

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.retrieval.bm25 import Bm25
from mvpqa.features.text.analyzer import ANALYZER


def assert_equals_rank_bm25(documents, stems, choices, k, excluded):
    """Compare `Bm25` with rank_bm25 on every combination of `stems` and `choices`."""
    stem_indices = np.repeat(np.arange(len(stems)), len(choices))
    indices, scores = Bm25(documents).search(
        stems, choices * len(stems), stem_indices, k, [excluded] * len(stems)
    )
    reference = BM25Okapi(documents)
    for row, query in enumerate(stem + choice for stem in stems for choice in choices):
        expected = reference.get_scores(query)
        eligible = [
            n for n, document in enumerate(documents) if set(document) & set(query) and n not in excluded
        ]
        top_indices = indices[row][indices[row] >= 0]
        assert len(set(top_indices)) == len(top_indices)
        assert set(top_indices) <= set(eligible)
        assert scores[row, : len(top_indices)] == pytest.approx(expected[top_indices], abs=1e-9)
        assert expected[top_indices] == pytest.approx(np.sort(expected[eligible])[::-1][:k], abs=1e-9)


def generate_texts(letters, **sizes):
    return st.lists(st.lists(st.sampled_from(letters), max_size=5), min_size=1, **sizes)


@given(
    generate_texts("abcdefghijkl", max_size=30).filter(any),
    generate_texts("abcdz", max_size=4),
    generate_texts("cdefz", max_size=3),
    st.integers(1, 6),
)
def test_scores_and_ranks_equal_rank_bm25(documents, stems, choices, k):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mvpqa.features.retrieval.bm25._MAX_BATCH_SCORES", 20)
        assert_equals_rank_bm25(documents, stems, choices, k, excluded=[len(documents) // 2])


def test_scores_equal_rank_bm25_on_sample_dataset():
    dataset = load_dataset("sample")
    documents = [ANALYZER.extract_terms(f"{q.stem} {q.choices[q.answer]}") for q in dataset.train]
    stems = [ANALYZER.extract_terms(question.stem) for question in dataset.dev[:20]]
    assert_equals_rank_bm25(documents, stems, [["water"], ["cold", "ice"]], 10, [])


@pytest.mark.parametrize(
    ("documents", "query", "expected"),
    [
        pytest.param(["red apples", "green pears"], "a pear", [1], id="inflection"),
        pytest.param(["red apples", "green pears"], "what is the", [], id="stop-word query"),
        pytest.param(["red apples"], "zebra", [], id="unknown term"),
        pytest.param(["the", "of"], "the", [], id="empty vocabulary"),
        pytest.param([], "pear", [], id="empty corpus"),
        pytest.param(["pear", "fig", "pear", "plum", "pear", "kiwi", "lime"], "pear", [0, 2], id="tie"),
    ],
)
def test_search_returns_only_matching_documents_in_index_order(documents, query, expected):
    index = Bm25([ANALYZER.extract_terms(text) for text in documents])
    [indices], _ = index.search([ANALYZER.extract_terms(query)], [[]], np.zeros(1, int), 2)
    assert indices[indices >= 0].tolist() == expected


def build_templated_corpus(document_count, entity_count, seed):
    """Return documents, stems and choices that have one of eight templates, and entities of any frequency."""
    rng = np.random.default_rng(seed)

    def draw_entities(count):
        return [f"entity{number}" for number in rng.zipf(1.1, count) % entity_count]

    stems = [
        [f"verb{template}", f"noun{template % 3}", "film", *draw_entities(rng.integers(3))]
        for template in rng.integers(8, size=document_count)
    ]
    return [stem + draw_entities(1) for stem in stems], stems, [draw_entities(n % 3) for n in range(180)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("entity_count", [5, 300, 10**6])
def test_grouped_search_equals_the_plain_search_bit_for_bit(monkeypatch, entity_count, seed):
    monkeypatch.setattr("mvpqa.features.retrieval.document_groups._GROUP_COST", 1)
    documents, stems, choices = build_templated_corpus(3000, entity_count, seed)
    excluded = [[n for n, other in enumerate(stems[:400]) if other == stem] for stem in stems[:59]] + [[]]
    arguments = [*stems[:59], ["unknown"]], choices, np.repeat(np.arange(60), 3), 1 + 5 * seed, excluded
    index = Bm25(documents)
    assert index._groups
    actual = index.search(*arguments)
    index._groups = None
    np.testing.assert_equal(actual, index.search(*arguments))


def test_long_texts_are_searched_in_bounded_memory():
    texts = [[f"word{number}" for number in range(start, start + 500)] for start in range(400)]
    index = Bm25(texts)
    tracemalloc.start()
    documents, _ = index.search(texts, [[]] * 400, np.arange(400), 1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert documents.min() >= 0
    assert peak_bytes < 400e6  # All queries' postings at once would take over 1 GB.
