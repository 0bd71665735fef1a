"""MKE's graph and image inputs, and their batching. N is the node count, and E the edge count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..inputs.packing import PackedBatch, Readout
from ..inputs.tokenization import Example
from ..scoring.scorer import ScorerInputs

# Nodes as rows of `MkeKnowledge.vectors`, node types, and edges as [head index, relation row, tail index].
Subgraph = tuple[np.ndarray, np.ndarray, np.ndarray]

# Type 0 is the context node, g_int. It has an edge to every node but those of the last type.
NODE_TYPE_COUNT = 5
# A self loop, and the context node's edges in both directions. Each relation and its inverse follow.
FIXED_EDGE_TYPE_COUNT = 1 + 2 * (NODE_TYPE_COUNT - 2)


@dataclass(frozen=True)
class MkeKnowledge:
    vectors: np.ndarray  # The embeddings of node and relation names.
    encodings: Mapping[str, np.ndarray]  # [images, size] for each modality.
    images: Sequence[Sequence[tuple[int, float]]]  # Each question's rows of `encodings`, with their weights.
    subgraphs: Sequence[Sequence[Subgraph]]  # For each question and choice.

    def select(self, indices: Sequence[int]) -> "MkeKnowledge":
        images = [self.images[index] for index in indices]
        return replace(self, images=images, subgraphs=[self.subgraphs[index] for index in indices])


class GraphBatch(NamedTuple):
    """Joins all rows' subgraphs, each preceded by its context node, in one graph with no padding."""

    name_vectors: Tensor  # One for each distinct name.
    relation_vectors: Tensor
    name_ids: Tensor  # [N]. A context node has the id after the last name's.
    node_types: Tensor
    row_ids: Tensor
    context_indices: Tensor  # [R]
    sources: Tensor  # [E]
    targets: Tensor
    edge_types: Tensor


class MkeBatch(PackedBatch):
    """Adds `knowledge`, which has one entry for each of `examples`, to a packed batch."""

    def __init__(
        self, examples: Sequence[Example], readout: Readout, device: torch.device, knowledge: MkeKnowledge
    ) -> None:
        super().__init__(examples, readout, device)
        self.knowledge = knowledge

    @cached_property
    def question_ids(self) -> Tensor:
        return self.to_device(self._question_ids)

    def get_cls_indices(self, *, in_readout: bool = False) -> Tensor:
        is_first = self._position_ids == 0
        return self.to_device(np.flatnonzero(is_first[self._is_readout] if in_readout else is_first))

    def average_encodings(self, modality: str) -> Tensor:
        """Return each question's mean of its weighted image encodings for `modality`, or zero."""
        table = self.knowledge.encodings[modality]
        means = np.zeros((len(self.knowledge.images), table.shape[1]), np.float32)
        for mean, images in zip(means, self.knowledge.images, strict=True):
            for index, weight in images:
                mean += table[index].astype(np.float32) * weight
            mean /= max(len(images), 1)
        return self.to_device(means)

    @cached_property
    def graphs(self) -> GraphBatch:
        names, node_types, edges = zip(*chain.from_iterable(self.knowledge.subgraphs), strict=True)
        node_counts = np.array([*map(len, names)]) + 1
        contexts = np.cumsum(node_counts) - node_counts
        row_ids = np.repeat(np.arange(len(names)), node_counts)
        insert_indices = contexts - np.arange(len(names))
        unique_names, name_ids = np.unique(np.concatenate(names), return_inverse=True)
        name_ids = np.insert(name_ids, insert_indices, len(unique_names))
        node_types = np.insert(np.concatenate(node_types), insert_indices, 0)

        heads, relations, tails = np.concatenate(edges).T
        offsets = np.repeat(contexts + 1, [*map(len, edges)])
        unique_relations, relation_ids = np.unique(relations, return_inverse=True)
        linked = np.flatnonzero((node_types > 0) & (node_types < NODE_TYPE_COUNT - 1))
        sources = np.r_[contexts[row_ids[linked]], offsets + heads]
        targets = np.r_[linked, offsets + tails]
        types = np.r_[2 * node_types[linked] - 1, FIXED_EDGE_TYPE_COUNT + 2 * relation_ids]
        loops = np.arange(len(row_ids))
        # Self loops, edges, then inverse edges.
        all_edges = np.c_[[loops, loops, 0 * loops], [sources, targets, types], [targets, sources, types + 1]]
        vectors = (self.knowledge.vectors[ids].astype(np.float32) for ids in (unique_names, unique_relations))
        indices = (array.astype(np.int64) for array in (name_ids, node_types, row_ids, contexts, *all_edges))
        return GraphBatch(*map(self.to_device, (*vectors, *indices)))


@dataclass(frozen=True)
class MkeInputs(ScorerInputs):
    knowledge: MkeKnowledge = field(kw_only=True)

    def build_batch(self, indices: Sequence[int], readout: Readout, device: torch.device) -> MkeBatch:
        return MkeBatch([self.examples[i] for i in indices], readout, device, self.knowledge.select(indices))
