import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

from mvpqa.features.graph.graph import Graph
from mvpqa.features.graph.graph_files import EDGE_SCHEMA


def build_graph(*edges):
    """Build a graph from `edges`, each `head|relation|tail` with an optional `|weight`."""
    rows = [[*edge.split("|"), 1][:4] for edge in edges]
    heads, relations, tails, weights = zip(*rows, strict=True)
    return Graph.build(pa.table([heads, relations, tails, [*map(float, weights)]], schema=EDGE_SCHEMA))


NAMES = st.sampled_from(["ant", "bee", "cat", "dog", "elk", "fox", "hen", "owl"])
EDGES = st.tuples(NAMES, st.sampled_from(["IsA", "Eats"]), NAMES).filter(lambda edge: edge[0] != edge[2])
RANDOM_GRAPHS = st.lists(EDGES.map("|".join), min_size=1, max_size=20).map(lambda edges: build_graph(*edges))


def list_relation_sequences(graph, source, target, visited=()):
    """Return the (relation, is reversed) steps of each simple path of up to three edges."""
    if source == target:
        return [()] if visited else []
    sequences = []
    for head, relation, tail in (
        graph.get_triples(np.arange(len(graph.endpoints))) if len(visited) < 3 else ()
    ):
        for start, end, is_reversed in ((head, tail, False), (tail, head, True)):
            if start == source and end not in visited:
                rests = list_relation_sequences(graph, end, target, (*visited, source))
                sequences += [((relation, is_reversed), *rest) for rest in rests]
    return sequences
