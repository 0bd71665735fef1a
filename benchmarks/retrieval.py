"""Times BM25 against bm25s and on templated questions, and all features against rank_bm25's own loop.

bm25s is fastest with Numba, which it uses here if that is installed. Its compilation is not timed.
"""

import argparse
import os
from functools import partial
from importlib.util import find_spec

import bm25s
import numpy as np
from rank_bm25 import BM25Okapi

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.graph.graph import load_graph
from mvpqa.features.retrieval.bm25 import Bm25
from mvpqa.features.retrieval.retriever import MIN_DEPTH
from mvpqa.features.text.analyzer import ANALYZER
from mvpqa.pipelines.featurization.builder import build_features
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe

from .report import print_ratios, print_table, time_call, use_empty_home

_SAMPLE_SIZE = 400

# The names in a question, and the size of their vocabulary, where None is a third of the questions.
_TEMPLATE_SHAPES = {"One, of a growing set": (1, None), "One, of 3,000": (1, 3000), "Three, of 300": (3, 300)}


def time_templated_search(question_count: int, name_count: int, vocabulary_size: int | None) -> float:
    """Time the index and the search of questions that have four choices and one of 30 templates."""
    rng = np.random.default_rng(0)
    names = rng.integers(
        vocabulary_size or question_count // 3, size=(question_count, name_count + 4)
    ).astype(str)
    templates = [[f"verb{n}", f"noun{n % 7}", "film"] for n in rng.integers(30, size=question_count)]
    stems = [template + row for template, row in zip(templates, names[:, 4:].tolist(), strict=True)]
    choices = names[:, :4].reshape(-1, 1).tolist()
    documents = [stem + answer for stem, answer in zip(stems, choices[::4], strict=True)]
    stem_indices = np.repeat(np.arange(question_count), 4)
    excluded = [[index] for index in range(question_count)]
    return time_call(lambda: Bm25(documents).search(stems, choices, stem_indices, MIN_DEPTH, excluded))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", default="conceptnet")
    graph = parser.parse_args().graph
    data = load_dataset("csqa")
    questions = data.train + data.dev + data.test
    extract_terms = ANALYZER.extract_terms
    documents = [extract_terms(row.stem) + extract_terms(row.choices[row.answer or 0]) for row in data.train]
    stems = [extract_terms(question.stem) for question in questions]
    choices = [extract_terms(choice) for question in questions for choice in question.choices]
    stem_indices = np.repeat(np.arange(len(questions)), [len(question.choices) for question in questions])
    queries = [stems[index] + choice for index, choice in zip(stem_indices, choices, strict=True)]

    backend = "numba" if find_spec("numba") else "numpy"

    def search_with_bm25s(query_count: int, thread_count: int) -> None:
        index = bm25s.BM25(method="robertson", backend=backend)
        index.index(documents, show_progress=False)
        index.retrieve(queries[:query_count], k=MIN_DEPTH, show_progress=False, n_threads=thread_count)

    search_with_bm25s(100, 1)
    times = {
        "mvpqa": time_call(lambda: Bm25(documents).search(stems, choices, stem_indices, MIN_DEPTH)),
    } | {
        f"bm25s with {backend}, n_threads={count}": time_call(partial(search_with_bm25s, len(queries), count))
        for count in (1, os.cpu_count() or 1)
    }
    title = f"Indexing {len(documents):,} documents and the top {MIN_DEPTH} for {len(queries):,} queries"
    print_ratios(title, times)

    rows = [
        (
            name,
            *(seconds := [time_templated_search(count, *shape) for count in (10_000, 100_000)]),
            seconds[1] / seconds[0],
        )
        for name, shape in _TEMPLATE_SHAPES.items()
    ]
    print_table("Seconds for templated questions", ["Names", "10,000", "100,000", "Ratio"], rows)

    okapi = BM25Okapi(documents)
    sample = queries[:: len(queries) // _SAMPLE_SIZE]
    loop_seconds = time_call(lambda: [okapi.get_top_n(query, documents, MIN_DEPTH) for query in sample])
    with use_empty_home():  # Set MVP_MIRROR and give the graph's path, or the downloads are timed too.
        cold_seconds = time_call(
            lambda: build_features(
                load_recipe(data="csqa", graph=graph, views="multi", path_scorer=False)
            ).store.register()
        )
        open_seconds = time_call(lambda: load_graph(graph))
    times = {
        "mvpqa": cold_seconds,
        f"rank_bm25's loop alone, from {len(sample)} queries": loop_seconds * len(queries) / len(sample),
    }
    title = "Features from an empty MVP_HOME: imports, graph index, both views, validation and store"
    print_ratios(title, times)
    print(f"\nThe graph's index then opens in {open_seconds:.3f} s")


if __name__ == "__main__":
    main()
