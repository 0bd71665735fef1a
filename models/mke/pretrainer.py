"""Masked language modelling and link prediction (equation 17), on the scorer's network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..encoder.encoder import Encoder
from ..scoring.config import ScorerConfig
from ..scoring.language_head import MaskedLanguageHead
from .inputs import MkeBatch, MkeKnowledge
from .masking import MaskedExample
from .scorer import MkeScorer


class PretrainingOutput(NamedTuple):
    """Holds sums over examples. Losses are averaged within each example, so batching cannot change them."""

    word_loss: Tensor
    link_loss: Tensor
    correct_word_count: Tensor
    word_count: Tensor
    link_auc_sum: Tensor  # A link's AUC is the fraction of its negatives that score lower.
    link_count: Tensor


class PretrainingScorer(MkeScorer):
    def __init__(
        self, config: ScorerConfig, prefix: nn.Module, hidden_size: int, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(config, prefix, hidden_size, *args, **kwargs)
        del self.head, self.fusion
        self.word_head = MaskedLanguageHead(hidden_size)
        self.word_bias = nn.Embedding(self.mke_config.vocab_size or 0, 1)
        nn.init.zeros_(self.word_bias.weight)
        self.link_relations = nn.Linear(self.mke_config.name_size, self.mke_config.node_size)

    def get_module_groups(self) -> dict[str, list[nn.Module]]:
        modules = [self.network, self.word_head, self.word_bias, self.link_relations]
        return {"body": [self.tuned or self.prefix], "network": modules}

    def forward(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, encoder: Encoder, knowledge: MkeKnowledge, examples: Sequence[MaskedExample]
    ) -> PretrainingOutput:
        """Return the losses of `examples`, each of which is one row and has one entry in `knowledge`."""
        rows, subgraphs, positions, labels, links, negatives, negative_masks = zip(*examples, strict=True)
        knowledge = replace(knowledge, subgraphs=[[subgraph] for subgraph in subgraphs])
        batch = MkeBatch([[row] for row in rows], "first", encoder.device, knowledge)
        states = self.run_interaction(encoder, batch, encoder.embed(batch), 0, readout_only=False)

        def concat_arrays(arrays: Sequence[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays).astype(np.int64)).to(encoder.device)

        def index_items(arrays: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
            """Return the row of each item in `arrays`, and the item's weight in the mean over that row."""
            row_ids = concat_arrays([np.full(len(array), index) for index, array in enumerate(arrays)])
            return row_ids, 1 / row_ids.new_tensor([*map(len, arrays)])[row_ids]

        row_ids, weights = index_items(positions)
        labels = concat_arrays(labels)
        bias = self.word_bias.weight[:, 0]
        table = encoder.embeddings.word_embeddings.weight
        token_indices = batch.get_cls_indices()[row_ids] + concat_arrays(positions)
        words = self.word_head(states.text[token_indices].float())
        logits = functional.linear(words.to(table.dtype), table[: len(bias)]).float() + bias
        word_loss = functional.cross_entropy(logits, labels, reduction="none") @ weights

        row_ids, weights = index_items(links)
        endpoints = torch.cat([concat_arrays(links)[:, None, ::2], concat_arrays(negatives)], dim=1)
        endpoints += batch.graphs.context_indices[row_ids, None, None] + 1
        nodes = functional.layer_norm(states.nodes, states.nodes.shape[1:])
        heads, tails = functional.embedding(endpoints, nodes).unbind(2)
        names = torch.from_numpy(knowledge.vectors[np.concatenate(links)[:, 1]])
        relations = self.link_relations(names.to(nodes) * names.shape[1] ** 0.5)
        # DistMult, scaled so that its variance does not grow with the node size.
        scores = (heads * tails * relations[:, None]).sum(2) * nodes.shape[1] ** -0.5
        positive, negative = scores.tensor_split([1], 1)
        mask = concat_arrays(negative_masks)
        negative_weights = mask / mask.sum(1, keepdim=True).clamp(min=1)
        positive_loss = functional.softplus(-positive[:, 0])
        link_loss = (positive_loss + (functional.softplus(negative) * negative_weights).sum(1)) @ weights
        auc_sum = (((positive - negative).sign() + 1) / 2 * negative_weights).sum()
        word_counts = (logits.argmax(1) == labels).sum(), torch.ones_like(labels).sum()
        return PretrainingOutput(word_loss, link_loss, *word_counts, auc_sum, negative_weights.sum())
