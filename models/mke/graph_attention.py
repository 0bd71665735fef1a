"""Graph attention (equations 8 and 13), with node and edge types in its keys and messages."""

import torch
from torch import Tensor, nn

from .inputs import NODE_TYPE_COUNT, GraphBatch

HEAD_COUNT = 4


class GraphLayer(nn.Module):
    """Normalises each node independently, so that no score depends on its batch."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size)
        self.node_type_embeddings = nn.Embedding(NODE_TYPE_COUNT, size)
        self.query = nn.Linear(size, size)
        self.source_proj = nn.Linear(size, 2 * size)
        self.edge_proj = nn.Linear(size, 2 * size)
        self.update = nn.Sequential(nn.Linear(2 * size, size), nn.GELU(), nn.Linear(size, size))

    def forward(self, nodes: Tensor, edge_embeddings: Tensor, graphs: GraphBatch) -> Tensor:
        """Update `nodes`. `edge_embeddings` has one row for each type, which avoids per-edge projections."""
        states = self.norm(nodes) + self.node_type_embeddings(graphs.node_types)
        key_values = self.source_proj(states).index_select(0, graphs.sources)
        key_values = key_values + self.edge_proj(edge_embeddings).index_select(0, graphs.edge_types)
        key, value = key_values.unflatten(1, (2, HEAD_COUNT, -1)).unbind(1)
        query = (self.query(states) * key.shape[2] ** -0.5).index_select(0, graphs.targets).view(key.shape)
        context = pool_by_softmax((query * key).sum(2, keepdim=True), value, graphs.targets, len(nodes))
        return nodes + self.update(torch.cat([states, context.flatten(1)], dim=1))


def pool_by_softmax(scores: Tensor, values: Tensor, group_ids: Tensor, group_count: int) -> Tensor:
    """Return each group's sum of `values`, weighted by the softmax of `scores` within the group."""
    zeros = scores.new_zeros(group_count, *scores.shape[1:])
    index = group_ids.view(-1, *[1] * (scores.ndim - 1)).expand_as(scores)
    maxima = zeros.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
    weights = (scores - maxima.index_select(0, group_ids)).exp()
    weighted = weights / zeros.index_add(0, group_ids, weights).index_select(0, group_ids) * values
    return weighted.new_zeros(group_count, *weighted.shape[1:]).index_add(0, group_ids, weighted)
