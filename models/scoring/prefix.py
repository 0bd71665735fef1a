"""P-Tuning v2's trainable keys and values. Both forms return [tuned layers, 2, P, D]."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from ..encoder.encoder import Encoder

PrefixForm = Literal["table", "mlp"]

# This is close to the scale of real keys and values. With the usual 0.02, a prefix learns more slowly.
_INIT_STD = 0.5
_MLP_SIZE = 512


class TablePrefix(nn.Module):
    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(table.detach().contiguous())

    def forward(self) -> Tensor:
        return self.table


class MlpPrefix(nn.Module):
    """Computes every layer's keys and values from one embedding for each prefix position."""

    def __init__(self, embeddings: Tensor, layer_count: int) -> None:
        super().__init__()
        hidden_size = embeddings.shape[1]
        self.embeddings = nn.Parameter(embeddings)
        self.mlp = nn.Sequential(
            nn.Linear(hidden_size, _MLP_SIZE), nn.Tanh(), nn.Linear(_MLP_SIZE, layer_count * 2 * hidden_size)
        )

    def forward(self) -> Tensor:
        return self.mlp(self.embeddings).unflatten(1, (-1, 2, self.embeddings.shape[1])).permute(1, 2, 0, 3)


def build_prefix(
    form: PrefixForm, layer_count: int, length: int, hidden_size: int, embeddings: Tensor | None = None
) -> nn.Module:
    """Build a random prefix, or one that an MLP computes from `embeddings`. A table stores the output."""
    if embeddings is None:
        if form == "table":
            return TablePrefix(torch.randn(layer_count, 2, length, hidden_size) * _INIT_STD)
        embeddings = torch.randn(length, hidden_size) * _INIT_STD
    mlp = MlpPrefix(embeddings.clone(), layer_count)
    return mlp if form == "mlp" else TablePrefix(mlp())


def average_word_embeddings(encoder: Encoder, phrases: Sequence[Sequence[int]]) -> Tensor:
    """Return the mean word embedding of each of `phrases`, [P, D], for relation initialisation."""
    table = encoder.embeddings.word_embeddings.weight
    return torch.stack([table[list(token_ids)].float().mean(0) for token_ids in phrases]).cpu()
