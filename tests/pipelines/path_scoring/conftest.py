import zlib

import numpy as np
import pytest

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.graph.graph import load_graph
from mvpqa.features.retrieval.retriever import Retriever
from mvpqa.pipelines.path_scoring.design import build_design
from mvpqa.pipelines.path_scoring.word_alignment import WordAligner

SYNONYMS = {"author": "written"}


@pytest.fixture(scope="session")
def embed_words():
    """A function that gives unrelated vectors to all words but `SYNONYMS`."""

    def embed(words):
        generators = [np.random.default_rng(zlib.crc32(SYNONYMS.get(word, word).encode())) for word in words]
        return np.array([generator.choice([-1, 1], 1024) / 32 for generator in generators]).reshape(-1, 1024)

    return embed


@pytest.fixture
def labelled_design(graph_settings, embed_words):
    graph = load_graph(graph_settings["graph"])
    questions = load_dataset(graph_settings["data"]).dev
    links = Retriever.build(graph).find_links(questions)
    design = build_design(
        graph, WordAligner(graph.relations, embed_words), [q.stem for q in questions], links
    )
    return design, np.array([question.label for question in questions])
