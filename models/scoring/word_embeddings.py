"""Word vectors from a backbone's frozen embedding table. They cost no pass through its layers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import embedding_bag, normalize

from ..encoder.encoder import Encoder
from ..inputs.tokenization import RowTokenizer


class WordEmbedder:
    def __init__(self, encoder: Encoder, row_tokenizer: RowTokenizer) -> None:
        self._row_tokenizer = row_tokenizer
        # Rounded to bf16 and computed on the CPU, so that vectors are the same at every device and precision.
        self._table = encoder.embeddings.word_embeddings.weight.to("cpu", torch.bfloat16)
        self._mean = sum(chunk.double().sum(0) for chunk in self._table.split(4096)) / len(self._table)

    def __call__(self, words: Sequence[str]) -> np.ndarray:
        """Return the centred mean embedding of the tokens of each of `words`, at unit norm."""
        token_ids = self._row_tokenizer.tokenize([f" {word}" for word in words])
        rows = self._table[torch.tensor([i for ids in token_ids for i in ids], dtype=torch.long)].double()
        offsets = torch.tensor(np.cumsum([0, *map(len, token_ids)]))
        means = embedding_bag(torch.arange(len(rows)), rows - self._mean, offsets, include_last_offset=True)
        return normalize(means).numpy()
