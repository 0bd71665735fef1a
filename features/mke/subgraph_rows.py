"""Subgraphs merged with scene graphs, as the feature store's rows and as the model's arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..graph.arrays import pc
from ..graph.graph import Triple
from .subgraphs import OTHER, SCENE, EmbedFunction, SubgraphFinder

# Increment this with any change to the subgraphs.
REVISION = 1
# A scene graph's entity is merged into a node if their names have at least this cosine similarity.
ENTITY_SIMILARITY_THRESHOLD = 0.85
MAX_DISPLAYED_EDGES = 12
# The stored columns, in the order of `SubgraphRow`'s fields.
_COLUMN_NAMES = ("size", "nodes", "kinds", "edges", "predicates")


class SubgraphRow(NamedTuple):
    node_count: int
    nodes: list[str]
    kinds: np.ndarray
    edges: np.ndarray
    predicates: list[str]


class Subgraph(NamedTuple):
    """Nodes and relations are indices into a list of names. An edge's endpoints are indices into `nodes`."""

    nodes: np.ndarray
    kinds: np.ndarray
    edges: np.ndarray

    def get_displayed_triples(self, names: Sequence[str]) -> tuple[Triple, ...]:
        """Return the edges to display: the choice's first, starting with those that reach the question."""
        kinds = self.kinds[self.edges[:, ::2]]
        order = np.lexsort((kinds.max(1), kinds.min(1)))[:MAX_DISPLAYED_EDGES]
        edges: list[list[int]] = self.edges[order].tolist()
        nodes: list[int] = self.nodes.tolist()
        return tuple(Triple(names[nodes[h]], names[r], names[nodes[t]]) for h, r, t in edges)


def build_subgraph_rows(
    finder: SubgraphFinder | None,
    relation_count: int,
    pairs: Sequence[tuple[str, str, Sequence[Triple]]],
    max_nodes: int,
    embed: EmbedFunction,
) -> list[SubgraphRow]:
    """Return a row for each (stem, choice, scene graph) of `pairs`. `relation_count` is the graph's."""
    scenes = [_truncate_scene(scene, max_nodes // 2) for *_, scene in pairs]
    entities = [[*dict.fromkeys(name for triple in scene for name in triple[::2])] for scene in scenes]
    rows = [SubgraphRow(0, [], np.zeros(0, np.int32), np.zeros(0, np.int32), [])] * len(pairs)
    if finder:
        stem_ids: dict[str, int] = {}
        stem_indices = np.array([stem_ids.setdefault(stem, len(stem_ids)) for stem, *_ in pairs])
        order = np.argsort(stem_indices, kind="stable")
        capacities = max_nodes - np.array([*map(len, entities)])[order]
        choices = [pairs[int(index)][1] for index in order]
        nodes, edge_pairs, edges = finder.find_subgraphs(
            [*stem_ids], choices, stem_indices[order], capacities, embed
        )
        concepts, inverse = np.unique(nodes.concept, return_inverse=True)
        all_names = finder.graph.concepts.take(concepts).to_numpy(zero_copy_only=False)[inverse]
        node_offsets = np.searchsorted(nodes.pair, np.arange(1, len(pairs)))
        node_groups = np.split(all_names, node_offsets), np.split(nodes.kind.astype(np.int32), node_offsets)
        edge_groups = np.split(edges, np.searchsorted(edge_pairs, np.arange(1, len(pairs))))
        for index, names, kinds, row_edges in zip(order, *node_groups, edge_groups, strict=True):
            rows[index] = SubgraphRow(len(names), names.tolist(), kinds, row_edges.ravel(), [])

    scene_indices = [index for index, scene in enumerate(scenes) if scene]
    texts = [*dict.fromkeys(name for index in scene_indices for name in rows[index].nodes + entities[index])]
    vectors = embed(texts)
    text_ids = {text: index for index, text in enumerate(texts)}
    for index in scene_indices:
        node_vectors = vectors[[text_ids[name] for name in rows[index].nodes]]
        similarities = vectors[[text_ids[name] for name in entities[index]]] @ node_vectors.T
        rows[index] = _merge_scene(rows[index], relation_count, scenes[index], entities[index], similarities)
    return rows


def _truncate_scene(scene: Sequence[Triple], max_entities: int) -> list[Triple]:
    entities = set()
    triples = []
    for triple in scene:
        if len(entities | {triple.head, triple.tail}) <= max_entities:
            entities |= {triple.head, triple.tail}
            triples.append(triple)
    return triples


def _merge_scene(
    row: SubgraphRow, relation_count: int, scene: list[Triple], entities: list[str], similarities: np.ndarray
) -> SubgraphRow:
    nodes = list(row.nodes)
    kinds = row.kinds.tolist()
    node_ids = {}
    for entity, similarity in zip(entities, similarities, strict=True):
        if entity in row.nodes or similarity.max(initial=0) >= ENTITY_SIMILARITY_THRESHOLD:
            node = row.nodes.index(entity) if entity in row.nodes else int(similarity.argmax())
            kinds[node] = SCENE if kinds[node] == OTHER else kinds[node]
        else:
            node = len(nodes)
            nodes.append(entity)
            kinds.append(SCENE)
        node_ids[entity] = node
    predicates = [*dict.fromkeys(triple.relation for triple in scene)]
    scene_edges = [(node_ids[h], relation_count + predicates.index(r), node_ids[t]) for h, r, t in scene]
    edges = np.append(row.edges, np.array([edge for edge in scene_edges if edge[0] != edge[2]], np.int32))
    return SubgraphRow(len(nodes), nodes, np.array(kinds, np.int32), edges, predicates)


def build_subgraph_table(rows: Sequence[SubgraphRow]) -> pa.Table:
    types = pa.int32(), *map(pa.list_, (pa.string(), pa.int32(), pa.int32(), pa.string()))
    return pa.table([*zip(*rows, strict=True)], schema=pa.schema(zip(_COLUMN_NAMES, types, strict=True)))


def unpack_subgraphs(rows: pa.Table, relations: Sequence[str]) -> tuple[list[str], list[Subgraph]]:
    """Return the sorted node and relation names of `rows` and `relations`, and each row's subgraph."""

    def flatten_column(column: str) -> tuple[Any, np.ndarray]:
        lengths = pc.list_value_length(rows[column]).fill_null(0).to_numpy()
        return pc.list_flatten(rows[column]), np.cumsum([0, *lengths])

    nodes, node_offsets = flatten_column("nodes")
    predicates, predicate_offsets = flatten_column("predicates")
    edges, edge_offsets = flatten_column("edges")
    relation_names = pa.chunked_array([pa.array(relations, pa.string()), *predicates.chunks], pa.string())
    names = pa.concat_arrays([nodes.unique(), relation_names.unique()]).unique().sort()
    edges = edges.to_numpy().reshape(-1, 3).copy()
    edge_offsets //= 3
    # In every row, the scene's relation ids start at the graph's relation count.
    scene_edges = np.flatnonzero(edges[:, 1] >= len(relations))
    edges[scene_edges, 1] += predicate_offsets[np.searchsorted(edge_offsets, scene_edges, side="right") - 1]
    edges[:, 1] = pc.index_in(relation_names, names).to_numpy()[edges[:, 1]]
    node_ids = np.split(pc.index_in(nodes, names).to_numpy(), node_offsets[1:-1])
    kinds = np.split(pc.list_flatten(rows["kinds"]).to_numpy(), node_offsets[1:-1])
    subgraphs = map(Subgraph, node_ids, kinds, np.split(edges, edge_offsets[1:-1]), strict=True)
    return names.to_pylist(), list(subgraphs)
