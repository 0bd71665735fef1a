"""MKE's trainable modules: alignment, graph layers, interaction and fusion (equations 8 to 16).

Each path into the text or the score is initialised to zero, so a new model equals its fitted head.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..scoring.config import MkeConfig
from .graph_attention import GraphLayer, pool_by_softmax
from .inputs import FIXED_EDGE_TYPE_COUNT, GraphBatch, MkeBatch


def _build_zero_linear(in_features: int, out_features: int) -> nn.Linear:
    linear = nn.Linear(in_features, out_features, bias=False)
    nn.init.zeros_(linear.weight)
    return linear


def _concat_normalised(*tensors: Tensor) -> Tensor:
    return torch.cat([functional.layer_norm(tensor.float(), tensor.shape[1:]) for tensor in tensors], dim=1)


class MkeNetwork(nn.Module):
    """Holds the modules that pre-training and question answering share."""

    def __init__(self, config: MkeConfig, hidden_size: int) -> None:
        super().__init__()
        size = config.node_size
        self.alignment = nn.ModuleDict(
            {name: _build_zero_linear(n, hidden_size) for name, n in config.encoding_sizes.items()}
        )
        self.name_proj = nn.Linear(config.name_size, size)
        self.relation_proj = nn.Linear(config.name_size, 2 * size)
        self.context = nn.Parameter(torch.randn(1, size))
        self.fixed_edge_types = nn.Parameter(torch.randn(FIXED_EDGE_TYPE_COUNT, size))
        self.embedding_layers = nn.ModuleList(GraphLayer(size) for _ in range(config.graph_layers))
        self.interaction_layers = nn.ModuleList(GraphLayer(size) for _ in range(config.interaction_layers))
        self.exchange_proj = nn.Linear(hidden_size + size, size)
        self.text_proj = _build_zero_linear(size, hidden_size)
        self.graph_proj = nn.Linear(size, size)

    def align_modalities(self, hidden_states: Tensor, batch: MkeBatch) -> Tensor:
        """Apply equations 9 and 10. Projecting a concatenation equals summing its parts' projections."""
        if not self.alignment:
            return hidden_states
        terms = torch.stack([proj(batch.average_encodings(name)) for name, proj in self.alignment.items()])
        return hidden_states + terms.sum(0).index_select(0, batch.question_ids).to(hidden_states.dtype)

    def embed_graphs(self, graphs: GraphBatch) -> tuple[Tensor, Tensor]:
        """Return the node states of `graphs` (equation 8), and an embedding for each edge type."""
        scale = self.name_proj.in_features**0.5  # Name vectors have unit norm.
        nodes = torch.cat([self.name_proj(graphs.name_vectors * scale), self.context])
        nodes = nodes.index_select(0, graphs.name_ids)
        relations = self.relation_proj(graphs.relation_vectors * scale).view(-1, nodes.shape[1])
        edge_embeddings = torch.cat([self.fixed_edge_types, relations])
        for layer in self.embedding_layers:
            nodes = layer(nodes, edge_embeddings, graphs)
        return nodes, edge_embeddings

    def exchange_states(
        self, text: Tensor, cls_indices: Tensor, nodes: Tensor, context_indices: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Apply equation 14 between each row's first token in `text` and its context node in `nodes`."""
        joint = _concat_normalised(text[cls_indices], nodes[context_indices])
        joint = functional.gelu(self.exchange_proj(joint))
        text = text.index_add(0, cls_indices, self.text_proj(joint).to(text.dtype))
        return text, nodes.index_add(0, context_indices, self.graph_proj(joint))


class InteractionStates(NamedTuple):
    text: Tensor
    nodes: Tensor
    # Before the interaction layers.
    initial_cls: Tensor
    initial_nodes: Tensor


class FusionHead(nn.Module):
    """Applies equations 15 and 16, then DRAGON's score of the text, the context node and the pooled nodes."""

    def __init__(self, config: MkeConfig, hidden_size: int, feature_count: int) -> None:
        super().__init__()
        self.fuses_text = config.fusion in ("both", "text")
        self.fuses_graph = config.fusion in ("both", "graph")
        text_size = feature_count + hidden_size * self.fuses_text
        node_size = config.node_size * (1 + self.fuses_graph)
        self.query = nn.Linear(text_size, node_size)
        self.hidden_proj = nn.Linear(text_size + 2 * node_size, config.node_size)
        self.score = _build_zero_linear(config.node_size, 1)

    def forward(self, features: Tensor, states: InteractionStates, graphs: GraphBatch) -> Tensor:
        text = _concat_normalised(features, *[states.initial_cls] * self.fuses_text)
        nodes = _concat_normalised(states.nodes, *[states.initial_nodes] * self.fuses_graph)
        scores = (self.query(text).index_select(0, graphs.row_ids) * nodes).sum(1, keepdim=True)
        pooled = pool_by_softmax(scores * nodes.shape[1] ** -0.5, nodes, graphs.row_ids, len(text))
        fused = torch.cat([text, nodes[graphs.context_indices], pooled], dim=1)
        return self.score(functional.gelu(self.hidden_proj(fused)))[:, 0]
