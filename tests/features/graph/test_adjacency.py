from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

from mvpqa.features.graph.adjacency import Adjacency
from mvpqa.features.graph.graph import unpack_pairs
from tests.features.graphs import RANDOM_GRAPHS, build_graph


def list_walks(graph, pairs, length):
    sources, targets = np.array(pairs).T
    batches = Adjacency(graph).find_walks(sources, targets, length)
    return [
        (index, *steps)
        for batch in batches
        for index, steps in zip(*map(np.ndarray.tolist, batch), strict=True)
    ]


@given(RANDOM_GRAPHS)
def test_walks_equal_networkx_simple_paths(graph):
    reference = nx.MultiDiGraph()
    for edge, (head, tail) in enumerate(map(unpack_pairs, graph.endpoints.tolist())):
        reference.add_edges_from([(head, tail, 2 * edge), (tail, head, 2 * edge + 1)])
    pairs = [*permutations(reference, 2)]
    expected = [
        (index, *(step for *_, step in path))
        for index, pair in enumerate(pairs)
        for path in nx.all_simple_edge_paths(reference, *pair, cutoff=3)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mvpqa.features.graph.adjacency._BATCH_LOOKUPS", 16)
        assert sorted(walk for length in (1, 2, 3) for walk in list_walks(graph, pairs, length)) == sorted(
            expected
        )


def test_cap_cuts_only_the_walks_between_two_hubs(monkeypatch):
    monkeypatch.setattr("mvpqa.features.graph.adjacency.MAX_LOOKUPS", 10)
    leaves = [f"leaf{index}" for index in range(50)]
    edges = [f"{leaf}|in|{hub}" for leaf in leaves for hub in ("hub", "port")]
    graph = build_graph(*edges, "ann|in|hub", "ann|knows|zed", "zed|knows|leaf9", "bob|knows|leaf9")
    ann, bob, hub, port = map(graph.concepts.to_pylist().index, ("ann", "bob", "hub", "port"))

    def count_walks_by_middle(source, target):
        steps = np.array(list_walks(graph, [(source, target)], 3))[:, 2]
        names = graph.concepts.take(graph.get_step_starts(steps)).to_pylist()
        return {name: names.count(name) for name in names}

    assert count_walks_by_middle(ann, bob) == {"hub": 1, "zed": 1}
    assert count_walks_by_middle(ann, port) == {"hub": 8, "zed": 1}  # Zed needs two of the ten lookups.
    assert len(list_walks(graph, [(hub, port)], 2)) == 10
