import random
import zlib
from dataclasses import replace

import numpy as np
import pytest

from mvpqa.features.graph.graph import Triple
from mvpqa.features.mke.subgraph_rows import build_subgraph_rows, build_subgraph_table, unpack_subgraphs
from mvpqa.features.mke.subgraphs import CHOICE, OTHER, QUESTION, SCENE, SubgraphFinder, merge_relations
from tests.features.graphs import build_graph
from tests.features.mke.reference import ReferenceFinder, to_reference_format


def embed_texts(texts):
    """Return a seeded random unit vector for each of `texts`, with "puppy" equal to "dog"."""
    seeds = (zlib.crc32(text.replace("puppy", "dog").encode()) for text in texts)
    vectors = np.array([np.random.default_rng(seed).normal(size=64) for seed in seeds], np.float32)
    vectors = vectors.reshape(len(texts), 64)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(4))
def test_subgraphs_match_networkx_reference(seed):
    rng = random.Random(seed)
    words = [f"w{n}" for n in range(60)]
    relations = ["IsA", "HasA", "PartOf", "Synonym", "RelatedTo", "eats"]
    heads = rng.choices(words, [1 / (n + 1) for n in range(60)], k=200)
    graph = build_graph(*(f"{head}|{rng.choice(relations)}|{rng.choice(words)}" for head in heads))
    stems = [" ".join(rng.sample(words, rng.randrange(6))) for _ in range(100)]
    stem_indices = np.sort(rng.choices(range(100), k=600))
    choices = [" ".join(rng.sample(words, rng.randrange(3))) for _ in stem_indices]
    arguments = stems, choices, stem_indices, np.array(rng.choices([0, 2, 8, 200], k=600)), embed_texts
    expected = ReferenceFinder(graph).find_subgraphs(*arguments)
    assert to_reference_format(SubgraphFinder(graph).find_subgraphs(*arguments), 600) == expected
    assert sum(OTHER in kinds.values() and len(kinds) == 8 for kinds, _ in expected) > 10


def build_subgraphs(graph, pairs, max_nodes=200):
    relations = merge_relations(graph)[0] if graph else []
    rows = build_subgraph_rows(graph and SubgraphFinder(graph), len(relations), pairs, max_nodes, embed_texts)
    names, unpacked = unpack_subgraphs(build_subgraph_table(rows), relations)
    results = []
    for subgraph in unpacked:
        kinds = {names[node]: kind for node, kind in zip(subgraph.nodes, subgraph.kinds, strict=True)}
        results.append((kinds, set(subgraph.get_displayed_triples(names))))
    return results


def test_relations_merge_as_in_dragon_and_unlisted_ones_drop_only_for_conceptnet():
    graph = build_graph("car|HasA|wheel", "wheel|PartOf|car", "car|LocatedNear|road", "wheel|FormOf|road")
    merged = {("wheel", "part of", "car"), ("car", "at location", "road")}
    pairs = [("A car?", "road", [])]
    assert build_subgraphs(graph, pairs) == [
        ({"car": QUESTION, "road": CHOICE, "wheel": OTHER}, merged | {("wheel", "form of", "road")})
    ]
    assert build_subgraphs(replace(graph, from_conceptnet=True), pairs)[0][1] == {
        ("car", "at location", "road")
    }


def test_scene_entities_merge_into_similar_nodes_or_are_added_up_to_max_nodes():
    graph = build_graph("dog|AtLocation|park", "dog|Desires|ball", "ball|AtLocation|park")
    scene = [Triple("puppy", "on", "sofa"), Triple("ball", "under", "sofa")]
    second_scene = [Triple("cat", "near", "dog")]
    pairs = [("A dog?", "park", scene), ("Nothing?", "none", []), ("A dog?", "sky", second_scene)]
    merged, empty, second = build_subgraphs(graph, pairs)
    assert merged[0] == {"dog": QUESTION, "park": CHOICE, "ball": SCENE, "sofa": SCENE}
    assert merged[1] > {("dog", "on", "sofa"), ("ball", "under", "sofa"), ("dog", "desires", "ball")}
    assert empty == ({}, set())
    assert second == ({"dog": QUESTION, "cat": SCENE}, set(second_scene))
    assert build_subgraphs(None, pairs)[0][1] == set(scene)
    for max_nodes in range(7):
        assert all(len(kinds) <= max_nodes for kinds, _ in build_subgraphs(graph, pairs, max_nodes))
