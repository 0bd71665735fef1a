"""The trainable part of a model. The frozen encoder is an argument, so that scorers can share it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from ..cache.layer_cache import LayerCache
from ..encoder.encoder import Encoder
from ..inputs.packing import PackedBatch, Readout, batch_by_token_count
from ..inputs.tokenization import Example
from .config import ScorerConfig
from .fine_tuning import TunedWeights
from .head import LinearHead
from .language_head import YesHead


@dataclass(frozen=True)
class ScorerInputs:
    """Holds tokenized questions, and optionally the cache of their hidden states below the prefix."""

    examples: Sequence[Example]
    cache: LayerCache | None = None

    def __len__(self) -> int:
        return len(self.examples)

    def build_batch(self, indices: Sequence[int], readout: Readout, device: torch.device) -> PackedBatch:
        return PackedBatch([self.examples[index] for index in indices], readout, device)

    def get_initial_states(
        self, indices: Sequence[int], batch: PackedBatch, encoder: Encoder
    ) -> tuple[Tensor, int]:
        """Return the cached hidden states for `indices`, or else the embeddings, and their layer."""
        if self.cache:
            return self.cache.gather_states(indices), self.cache.layer
        return encoder.embed(batch), 0


class Scorer(nn.Module):
    def __init__(
        self,
        config: ScorerConfig,
        prefix: nn.Module,
        hidden_size: int,
        tuned: TunedWeights | None = None,
        *,
        checkpointed: bool = False,
    ) -> None:
        super().__init__()
        self.config = config
        self.prefix = prefix
        self.tuned = tuned
        self.checkpointed = checkpointed
        self.feature_count = hidden_size * len(config.readout.split("+"))
        self.head = YesHead(hidden_size) if config.readout == "mask" else LinearHead(self.feature_count)

    def get_module_groups(self) -> dict[str, list[nn.Module]]:
        """Return the trainable modules, grouped by the learning rate that applies to them."""
        return {"body": [self.tuned or self.prefix], "head": [self.head]}

    def forward(self, encoder: Encoder, inputs: ScorerInputs, indices: Sequence[int]) -> Tensor:
        """Return the scores of the questions at `indices`, [questions, max choices], padded with -inf."""
        batch = inputs.build_batch(indices, self.config.readout, encoder.device)
        return self.score_batch(encoder, batch, *inputs.get_initial_states(indices, batch, encoder))

    def extract_features(self, encoder: Encoder, inputs: ScorerInputs, indices: Sequence[int]) -> Tensor:
        batch = inputs.build_batch(indices, self.config.readout, encoder.device)
        features = self._encode_rows(encoder, batch, *inputs.get_initial_states(indices, batch, encoder))
        return batch.pad_by_question(features, math.nan)

    def score_batch(self, encoder: Encoder, batch: PackedBatch, states: Tensor, layer: int) -> Tensor:
        """Score `batch` as `forward` does, from the hidden `states` of any `layer` below the prefix."""
        return batch.pad_by_question(self.head(self._encode_rows(encoder, batch, states, layer)), -math.inf)

    def _encode_rows(self, encoder: Encoder, batch: PackedBatch, states: Tensor, layer: int) -> Tensor:
        run_layers, states, layer = self._bind_encoder(encoder, batch, states, layer)
        return batch.pool(
            run_layers(
                states, layer, self.config.readout_layer, self.prefix(), readout_only=True, graphed=True
            )
        )

    def _bind_encoder(
        self, encoder: Encoder, batch: PackedBatch, states: Tensor, layer: int
    ) -> tuple[Callable[..., Tensor], Tensor, int]:
        """Return `encoder` bound to `batch` and any tuned weights, with its input states and their layer."""
        run_layers = partial(encoder, batch, checkpointed=self.checkpointed)
        if not self.tuned:
            return run_layers, states, layer
        call_module = self.tuned.build_caller(encoder)
        return partial(run_layers, call_module=call_module), encoder.embed(batch, call_module), 0


def predict_probabilities(
    scorers: Sequence[Scorer], encoder: Encoder, inputs: ScorerInputs, indices: Sequence[int], max_tokens: int
) -> Iterator[tuple[int, Tensor]]:
    """Yield each of `indices` with its [scorers, choices], in any order. Shared frozen layers run once."""
    scorers_by_depth = sorted(scorers, key=lambda scorer: scorer.config.frozen_layer_count)
    readouts: set[Readout] = {scorer.config.readout for scorer in scorers}

    def compute_scores(batch_indices: Sequence[int]) -> Tensor:
        batches = {name: inputs.build_batch(batch_indices, name, encoder.device) for name in readouts}
        first_batch = batches[scorers_by_depth[0].config.readout]
        hidden_states, layer = inputs.get_initial_states(batch_indices, first_batch, encoder)
        scores = {}
        for scorer in scorers_by_depth:
            batch = batches[scorer.config.readout]
            hidden_states = encoder(
                batch, hidden_states, layer, scorer.config.frozen_layer_count, graphed=True
            )
            layer = scorer.config.frozen_layer_count
            scores[scorer] = scorer.score_batch(encoder, batch, hidden_states, layer)
        return torch.stack([scores[scorer] for scorer in scorers], dim=2)

    for index, scores in map_questions(compute_scores, inputs.examples, indices, max_tokens):
        # Duplicate choices get the first one's score, so that rounding cannot rank them.
        rows = [row.tokens[row.choice_span].tobytes() for row in inputs.examples[index]]
        yield index, scores[[*map(rows.index, rows)]].double().softmax(0).T


@torch.no_grad()
def map_questions(
    process_batch: Callable[[Sequence[int]], Tensor],
    examples: Sequence[Example],
    indices: Sequence[int],
    max_tokens: int,
) -> Iterator[tuple[int, Tensor]]:
    """Run `process_batch` on at most `max_tokens` at a time, and yield each index with its CPU output."""
    # Sorting by length reduces padding in attention. The longest are first, to run out of memory early.
    sorted_indices = sorted(indices, key=lambda index: -max(map(len, examples[index])))
    for batch in batch_by_token_count(examples, sorted_indices, max_tokens):
        for index, values in zip(batch, process_batch(batch).cpu(), strict=True):
            yield index, values[: len(examples[index])]
