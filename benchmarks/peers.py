"""The baselines, each with its fastest standard settings: fused attention if available, and no dropout.

This module needs only torch, transformers and peft.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from peft import PrefixTuningConfig, get_peft_model
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mvpqa.models.inputs.tokenization import Example
from mvpqa.models.scoring.head import LinearHead, cross_validate_head


def pad_examples(
    examples: Sequence[Example], config: Any, device: torch.device, min_length: int = 0
) -> dict[str, Tensor]:
    """Return transformers' inputs for `examples`, padded to the longest row or to `min_length`, if larger."""
    rows = [row for example in examples for row in example]
    tokens = [torch.from_numpy(row.tokens).long() for row in rows]
    ids = pad_sequence(tokens, batch_first=True, padding_value=config.pad_token_id)
    ids = torch.nn.functional.pad(ids, (0, max(0, min_length - ids.shape[1])), value=config.pad_token_id)
    positions = torch.arange(ids.shape[1])
    mask = positions < torch.tensor([len(row) for row in rows])[:, None]
    batch = {"input_ids": ids, "attention_mask": mask.long()}
    if getattr(config, "type_vocab_size", 0) > 1:
        starts = torch.tensor([row.choice_start for row in rows])
        batch["token_type_ids"] = ((positions >= starts[:, None]) & mask).long()
    return {name: values.to(device, non_blocking=True) for name, values in batch.items()}


class PeftScorer(torch.nn.Module):
    """Runs PEFT's one-label classifier on each choice, because it has no multiple-choice prefix tuning."""

    def __init__(self, classifier: Any, prefix_length: int) -> None:
        super().__init__()
        self.config = classifier.config
        tuning = PrefixTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=prefix_length)
        self.model = get_peft_model(classifier, tuning).eval()
        # The trainable layers stay in fp32 over a bf16 backbone. Autocast would add casts to every layer.
        for module in self.model.modules():
            if isinstance(module, torch.nn.Linear) and module.weight.requires_grad:
                module.register_forward_pre_hook(lambda _, inputs: inputs[0].float())

    def forward(self, examples: Sequence[Example], min_length: int = 0) -> Tensor:
        batch = pad_examples(examples, self.config, self.model.device, min_length)
        return self.model(**batch).logits.float().view(len(examples), -1)


class PeftWithFittedHead(PeftScorer):
    """Combines PEFT's prefix with mvpqa's readout and head on the last layer, as any baseline could."""

    def __init__(self, classifier: Any, prefix_length: int) -> None:
        super().__init__(classifier, prefix_length)
        self.head = LinearHead(2 * self.config.hidden_size)

    def extract_features(self, examples: Sequence[Example]) -> Tensor:
        batch = pad_examples(examples, self.config, self.model.device)
        states = self.model(**batch, output_hidden_states=True).hidden_states[-1]
        rows = [row for example in examples for row in example]
        start, end = torch.tensor([(row.choice_start, row.choice_end) for row in rows]).T[..., None]
        positions = torch.arange(states.shape[1])
        choice_weights = ((positions >= start) & (positions < end)) / (end - start)
        features = torch.cat([states[:, 0], (choice_weights[:, None] @ states)[:, 0]], 1)
        return features.unflatten(0, (len(examples), -1))

    def forward(self, examples: Sequence[Example], min_length: int = 0) -> Tensor:
        return self.head(self.extract_features(examples))

    def fit_head(self, examples: Sequence[Example], labels: Tensor) -> None:
        features = predict_scores(self.extract_features, examples, sort_by_length=True)
        self.head.fit(features, labels, cross_validate_head(features, labels).penalty)


class StockScorer(torch.nn.Module):
    """Gives a lower bound on the cost of prefix tuning DeBERTa in transformers, which PEFT does not support.

    The encoder is frozen, gradients reach its input, and there is no prefix to attend to.
    """

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.config = encoder.config
        self.encoder = encoder.requires_grad_(False).eval()
        self.embedding_offset = torch.nn.Parameter(torch.zeros(self.config.hidden_size))
        self.head = torch.nn.Linear(self.config.hidden_size, 1)

    def forward(self, examples: Sequence[Example], min_length: int = 0) -> Tensor:
        batch = pad_examples(examples, self.config, self.embedding_offset.device, min_length)
        embeddings = self.encoder.embeddings.word_embeddings(batch.pop("input_ids"))
        states = self.encoder(
            inputs_embeds=embeddings + self.embedding_offset.to(embeddings.dtype), **batch
        ).last_hidden_state
        return self.head(states[:, 0].float()).view(len(examples), -1)


def get_trainable_parameters(module: torch.nn.Module) -> list[Tensor]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


@torch.no_grad()
def predict_scores(
    model: Callable[..., Tensor], examples: Sequence[Example], *, sort_by_length: bool, batch_size: int = 16
) -> Tensor:
    order = torch.arange(len(examples))
    if sort_by_length:
        order = torch.tensor([max(map(len, example)) for example in examples]).argsort()
    scores = torch.cat([model([examples[index] for index in batch]) for batch in order.split(batch_size)])
    return scores[order.argsort()]
