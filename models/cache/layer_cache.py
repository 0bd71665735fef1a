"""A disk cache of the output of the layers below the prefix, shared by all epochs, runs and processes.

A shard holds the packed hidden states of consecutive questions, and is named by a hash of the weights,
precision, layer and tokens. It is written atomically, so a killed run loses at most one shard.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..encoder.backbone import Backbone
from ..inputs.packing import PackedBatch, batch_by_token_count, copy_to_device
from ..inputs.tokenization import Example, count_tokens, hash_examples
from .shard_cache import ShardCache

# Increment this with any change to what the frozen layers compute, or to a shard's layout.
_REVISION = 1
QUESTIONS_PER_SHARD = 128


class _Shard(NamedTuple):
    path: Path
    question_indices: range
    offsets: list[int]  # The index of each question's first token, followed by the token count.


class LayerCache:
    """Caches the hidden states of `examples` after `layer`, computed lazily in batches of `max_tokens`."""

    def __init__(
        self, backbone: Backbone, examples: Sequence[Example], layer: int, store: ShardCache, max_tokens: int
    ) -> None:
        self.layer = layer
        self._encoder = encoder = backbone.encoder
        self._examples = examples
        self._store = store
        self._max_tokens = max_tokens
        key = (_REVISION, backbone.fingerprint.weights_hash, encoder.frozen_dtype, encoder.device.type, layer)
        self.shards: list[_Shard] = []
        for start in range(0, len(examples), QUESTIONS_PER_SHARD):
            chunk = examples[start : start + QUESTIONS_PER_SHARD]
            name = hashlib.sha256(f"{key} {hash_examples(chunk)}".encode()).hexdigest()[:32]
            offsets = np.cumsum([0, *map(count_tokens, chunk)]).tolist()
            self.shards.append(_Shard(store.get_shard_path(name), range(start, start + len(chunk)), offsets))
        self._loaded_shards: dict[int, Tensor | None] = {}
        # Eviction skips these. A caller that reads several caches at once adds the others' paths.
        self.pinned_paths = {shard.path for shard in self.shards}

    def gather_states(self, indices: Sequence[int]) -> Tensor:
        """Return the packed states of the questions at `indices`, computing those that exceed the cache."""
        states: dict[int, Tensor] = {}
        for index in indices:
            shard_index, position = divmod(index, QUESTIONS_PER_SHARD)
            if (shard_states := self.load_shard(shard_index)) is not None:
                start, stop = self.shards[shard_index].offsets[position : position + 2]
                states[index] = shard_states[start:stop]
        if missing := [index for index in indices if index not in states]:
            token_counts = [count_tokens(self._examples[index]) for index in missing]
            states.update(zip(missing, self._compute_states(missing).split(token_counts), strict=True))
        return copy_to_device(torch.cat([states[index] for index in indices]), self._encoder.device)

    def load_shard(self, index: int) -> Tensor | None:
        """Return the memory-mapped shard at `index`, written if absent, or None if it cannot be stored."""
        if index not in self._loaded_shards:
            self._loaded_shards[index] = self._map_or_write_shard(self.shards[index])
        return self._loaded_shards[index]

    @torch.no_grad()
    def _compute_states(self, indices: Sequence[int]) -> Tensor:
        batch = PackedBatch([self._examples[index] for index in indices], "first", self._encoder.device)
        return self._encoder(batch, self._encoder.embed(batch), 0, self.layer, graphed=True).cpu()

    def _map_or_write_shard(self, shard: _Shard) -> Tensor | None:
        shape = shard.offsets[-1], self._encoder.hidden_size
        element_count = shape[0] * shape[1]
        byte_count = element_count * self._encoder.dtype.itemsize

        def map_shard() -> Tensor | None:
            if not shard.path.exists() or shard.path.stat().st_size != byte_count:
                return None
            shard.path.touch()
            # A mapping outlives its file, so another process may evict the shard after this.
            return torch.from_file(str(shard.path), size=element_count, dtype=self._encoder.dtype).view(shape)

        with self._store.get_shard_lock(shard.path):
            with self._store.lock:
                states = map_shard()
                if states is not None or not self._store.evict_shards(byte_count, self.pinned_paths):
                    return states
            batches = batch_by_token_count(self._examples, shard.question_indices, self._max_tokens)
            states = torch.cat([self._compute_states(indices) for indices in batches])
            with self._store.lock:
                if self._store.evict_shards(byte_count, self.pinned_paths):
                    self._store.write_shard(shard.path, states.view(torch.uint8).numpy().data)
                return map_shard()
