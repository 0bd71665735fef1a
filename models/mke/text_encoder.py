"""The frozen encoder of captions (equation 5), scene graphs (6) and names: the mean of its last layer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..encoder.backbone import Backbone, load_tokenizer
from ..inputs.packing import PackedBatch
from ..inputs.tokenization import RowTokenizer
from ..scoring.scorer import map_questions

_MAX_BATCH_TOKENS = 3072


class TextEncoder:
    def __init__(self, backbone: Backbone) -> None:
        self._encoder = backbone.encoder
        tokenizer = load_tokenizer(backbone.fingerprint.name, backbone.fingerprint.revision)
        self._row_tokenizer = RowTokenizer(tokenizer, backbone.max_length)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        examples = [[row] for row in self._row_tokenizer.encode_texts(texts)]

        def encode_batch(indices: Sequence[int]) -> Tensor:
            batch = PackedBatch([examples[index] for index in indices], "first", self._encoder.device)
            states = self._encoder(batch, self._encoder.embed(batch), 0, len(self._encoder.layers)).float()
            return torch.segment_reduce(states, "mean", lengths=torch.bincount(batch.sequence_ids))[:, None]

        vectors = np.empty((len(texts), self._encoder.hidden_size), dtype=np.float32)
        for index, (vector,) in map_questions(encode_batch, examples, range(len(texts)), _MAX_BATCH_TOKENS):
            vectors[index] = vector.numpy()
        return vectors
