"""A scorer whose top text layers are interleaved with graph layers (equations 11 to 14)."""

import math
from typing import Any, cast

from torch import Tensor, nn

from ..encoder.encoder import Encoder
from ..inputs.packing import PackedBatch
from ..scoring.config import MkeConfig, ScorerConfig
from ..scoring.scorer import Scorer
from .inputs import MkeBatch
from .network import FusionHead, InteractionStates, MkeNetwork


class MkeScorer(Scorer):
    def __init__(
        self, config: ScorerConfig, prefix: nn.Module, hidden_size: int, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(config, prefix, hidden_size, *args, **kwargs)
        self.mke_config = cast("MkeConfig", config.mke)
        self.network = MkeNetwork(self.mke_config, hidden_size)
        self.fusion = FusionHead(self.mke_config, hidden_size, self.feature_count)

    def get_module_groups(self) -> dict[str, list[nn.Module]]:
        return super().get_module_groups() | {"network": [self.network, self.fusion]}

    def score_batch(self, encoder: Encoder, batch: PackedBatch, states: Tensor, layer: int) -> Tensor:
        batch = cast("MkeBatch", batch)
        output = self.run_interaction(encoder, batch, states, layer)
        features = batch.pool(output.text)
        scores = self.head(features) + self.fusion(features, output, batch.graphs)
        return batch.pad_by_question(scores, -math.inf)

    def _encode_rows(self, encoder: Encoder, batch: PackedBatch, states: Tensor, layer: int) -> Tensor:
        return batch.pool(self.run_interaction(encoder, cast("MkeBatch", batch), states, layer).text)

    def run_interaction(
        self, encoder: Encoder, batch: MkeBatch, states: Tensor, layer: int, *, readout_only: bool = True
    ) -> InteractionStates:
        prefixes = self.prefix()
        run_layers, states, layer = self._bind_encoder(encoder, batch, states, layer)
        depth = len(self.network.interaction_layers)
        states = run_layers(states, layer, self.config.readout_layer - depth, prefixes[:-depth])
        states = self.network.align_modalities(states, batch)
        cls_indices = batch.get_cls_indices()
        nodes, edge_embeddings = self.network.embed_graphs(batch.graphs)
        initial_states = states[cls_indices], nodes
        for offset, graph_layer in enumerate(self.network.interaction_layers, -depth):
            if is_readout := readout_only and offset == -1:
                cls_indices = batch.get_cls_indices(in_readout=True)
            layer = self.config.readout_layer + offset
            states = run_layers(states, layer, layer + 1, prefixes[offset][None], readout_only=is_readout)
            nodes = graph_layer(nodes, edge_embeddings, batch.graphs)
            states, nodes = self.network.exchange_states(
                states, cls_indices, nodes, batch.graphs.context_indices
            )
        return InteractionStates(states, nodes, *initial_states)
