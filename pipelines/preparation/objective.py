"""The loss that a trainer minimises, and the metrics that rank its checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn.functional import cross_entropy

from ...models.encoder.encoder import Encoder
from ...models.inputs.packing import copy_to_device
from ...models.scoring.scorer import Scorer, ScorerInputs, predict_probabilities
from ...models.scoring.stacking import add_logits, pad_scores
from ..evaluation.metrics import Accuracy

Model = Callable[..., Tensor]  # A scorer, or the DeepSpeed engine around one.


class Evaluation(NamedTuple):
    metrics: dict[str, float]  # It includes `dev_loss`.
    ranking_key: list[float]  # The checkpoint with the highest key is kept.
    summary: str
    outputs: dict[str, Tensor]


@dataclass(frozen=True)
class Objective(ABC):
    inputs: ScorerInputs

    @abstractmethod
    def compute_loss(self, model: Model, encoder: Encoder, indices: Sequence[int], step: int) -> Tensor:
        """Return the summed loss of the examples at `indices`."""

    @abstractmethod
    def evaluate(
        self, scorer: Scorer, encoder: Encoder, indices: Sequence[int], max_tokens: int
    ) -> Evaluation:
        """Return the metrics of all examples. Every rank calls this, with its own share as `indices`."""


@dataclass(frozen=True)
class ChoiceObjective(Objective):
    labels: Sequence[int]
    groups: Sequence[int] = ()  # Of near-duplicates, for the accuracy's confidence interval.
    graph_scores: Sequence[Sequence[float]] = ()  # The path scorer's, which are added to the logits.
    view_features: Sequence[np.ndarray] = ()  # For each of `graph_scores`, [choices, features].

    def apply_weights(self, graph_weight: float, view_weights: Sequence[float]) -> ChoiceObjective:
        """Return this objective with the weighted `view_features` merged into its weighted `graph_scores`."""
        pairs = zip(self.graph_scores, self.view_features, strict=True)
        rows = [
            (np.multiply(graph_weight, row) + features @ view_weights).tolist() for row, features in pairs
        ]
        return replace(self, graph_scores=rows, view_features=())

    def compute_loss(self, model: Model, encoder: Encoder, indices: Sequence[int], step: int) -> Tensor:
        return self.compute_logit_loss(model(encoder, self.inputs, indices), indices)

    def compute_logit_loss(self, logits: Tensor, indices: Sequence[int]) -> Tensor:
        """Return the summed loss of the text model's `logits` for the questions at `indices`."""
        labels = copy_to_device(torch.tensor([self.labels[index] for index in indices]), logits.device)
        if self.graph_scores:
            graph_scores = pad_scores([self.graph_scores[index] for index in indices])
            logits = logits + copy_to_device(graph_scores, logits.device)
        return cross_entropy(logits, labels, reduction="sum")

    def evaluate(
        self, scorer: Scorer, encoder: Encoder, indices: Sequence[int], max_tokens: int
    ) -> Evaluation:
        choice_counts = [len(example) for example in self.inputs.examples]
        flat_probabilities = torch.zeros(sum(choice_counts), dtype=torch.float64)
        views = flat_probabilities.split(choice_counts)
        for index, probabilities in predict_probabilities(
            [scorer], encoder, self.inputs, indices, max_tokens
        ):
            row = probabilities[0]
            views[index].copy_(add_logits(row, self.graph_scores[index]) if self.graph_scores else row)
        flat_probabilities = flat_probabilities.to(encoder.device)
        distributed.all_reduce(flat_probabilities)
        rows = [row.tolist() for row in flat_probabilities.cpu().split(choice_counts)]

        accuracy = Accuracy.from_probabilities(rows, self.labels, self.groups)
        likelihoods = [row[label] for row, label in zip(rows, self.labels, strict=True)]
        loss = -float(np.log(np.maximum(likelihoods, 1e-300)).mean())
        metrics = accuracy.to_metrics("dev_accuracy") | {"dev_loss": loss}
        return Evaluation(
            metrics, [accuracy.value, -loss], f"dev accuracy {accuracy}", {"dev": flat_probabilities}
        )
