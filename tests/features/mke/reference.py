"""A reference implementation of DRAGON's subgraphs, which processes one pair at a time with networkx."""

from collections import Counter, defaultdict

import networkx as nx
import numpy as np

from mvpqa.features.mke.subgraphs import CHOICE, OTHER, QUESTION, merge_relations


class ReferenceFinder:
    def __init__(self, graph):
        self.graph = graph
        self.names = graph.concepts.to_pylist()
        self.network = nx.Graph()
        _, merged_ids, is_reversed = merge_relations(graph)
        self.network.add_nodes_from(range(len(self.names)))
        for endpoints, relation in zip(graph.endpoints.tolist(), graph.relation_ids.tolist(), strict=True):
            head, tail = divmod(endpoints, 2**32)[:: -1 if is_reversed[relation] else 1]
            if (merged_id := int(merged_ids[relation])) >= 0:
                self.network.add_edge(head, tail)
                self.network[head][tail].setdefault("edges", set()).add((head, merged_id, tail))

    def find_subgraphs(self, stems, choices, stem_indices, capacities, embed):
        """Return, for each of `choices`, a mapping from concept to node kind and the sorted edges."""
        stem_concepts = self._link_texts(stems)
        choice_concepts = self._link_texts(choices)
        subgraphs = []
        for pair, stem in enumerate(stem_indices):
            linked = dict.fromkeys(stem_concepts[stem], QUESTION) | dict.fromkeys(
                choice_concepts[pair], CHOICE
            )
            counts = Counter(neighbour for concept in linked for neighbour in self.network[concept])
            kinds = {concept: OTHER for concept, count in counts.items() if count > 1} | linked
            if len(kinds) > capacities[pair]:
                vectors = embed([*(self.names[concept] for concept in kinds), stems[stem], choices[pair]])
                relevance = np.einsum("nd,d->n", vectors[:-2], vectors[-2] + vectors[-1])
                ranked = sorted(zip(kinds.values(), (-relevance).tolist(), kinds, strict=True))
                kinds = {concept: kind for kind, _, concept in ranked[: capacities[pair]]}
            induced_edges = self.network.subgraph(kinds).edges(data="edges")
            subgraphs.append((kinds, sorted(edge for *_, edges in induced_edges for edge in edges)))
        return subgraphs

    def _link_texts(self, texts):
        mentions = self.graph.linker.link(texts)
        concepts = defaultdict(list)
        for text_index, concept in zip(mentions.text_index.tolist(), mentions.concept.tolist(), strict=True):
            concepts[text_index].append(concept)
        return concepts


def to_reference_format(result, pair_count):
    """Convert `result`, from `SubgraphFinder.find`, to the reference implementation's format."""
    nodes, edge_pairs, edges = result
    node_offsets = np.searchsorted(nodes.pair, np.arange(1, pair_count))
    edge_offsets = np.searchsorted(edge_pairs, np.arange(1, pair_count))
    node_groups = np.split(nodes.concept, node_offsets), np.split(nodes.kind, node_offsets)
    return [
        (
            dict(zip(concepts.tolist(), kinds.tolist(), strict=True)),
            sorted((int(concepts[h]), r, int(concepts[t])) for h, r, t in pair_edges.tolist()),
        )
        for concepts, kinds, pair_edges in zip(*node_groups, np.split(edges, edge_offsets), strict=True)
    ]
