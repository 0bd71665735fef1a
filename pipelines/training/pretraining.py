"""MKE's pre-training objective (equation 17), and a run of it."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import mlflow
import torch
from torch import Tensor, distributed

from ...features.data.datasets import Dataset
from ...features.data.questions import fingerprint_questions
from ...features.graph.graph import Graph
from ...features.retrieval.pairs import Pair
from ...infra.console import get_logger
from ...models.encoder.encoder import Encoder
from ...models.inputs.packing import batch_by_token_count
from ...models.mke.inputs import MkeInputs
from ...models.mke.masking import Masker
from ...models.mke.pretrainer import PretrainingOutput
from ...models.scoring.scorer import Scorer
from ..config.recipe import Recipe
from ..featurization.mke.builder import build_mke_features
from ..featurization.mke.retriever import Passage
from ..inference.bundle import build_inputs, tokenize_pairs
from ..inference.saved_scorer import save_scorer
from ..preparation.objective import Evaluation, Model, Objective
from ..preparation.task import build_row_tokenizer, build_task, load_recipe_backbone
from ..preparation.warm_start import PRETRAINED_ARTIFACT, build_lineage
from ..records import Pretrained
from .run import load_best_scorer, run_training

logger = get_logger(__name__)

_EVALUATION_DRAW = 0


@dataclass(frozen=True)
class PretrainingObjective(Objective):
    masker: Masker
    seed: int

    def compute_loss(self, model: Model, encoder: Encoder, indices: Sequence[int], step: int) -> Tensor:
        output = self._run_masked(model, encoder, indices, step + 1)
        return output.word_loss + output.link_loss

    @torch.no_grad()
    def evaluate(
        self, scorer: Scorer, encoder: Encoder, indices: Sequence[int], max_tokens: int
    ) -> Evaluation:
        totals = torch.zeros(len(PretrainingOutput._fields), device=encoder.device)
        for batch in batch_by_token_count(self.inputs.examples, indices, max_tokens):
            output = self._run_masked(scorer, encoder, batch, _EVALUATION_DRAW)
            totals += torch.stack([value.float() for value in output])
        distributed.all_reduce(totals)
        word_loss, link_loss, correct_word_count, word_count, auc_sum, link_count = totals.tolist()
        metrics = {"dev_loss": (word_loss + link_loss) / len(self.inputs), "dev_links": link_count}
        metrics["dev_word_accuracy"] = correct_word_count / max(word_count, 1)
        summary = f"{metrics['dev_word_accuracy']:.1%} of masked words are right"
        if link_count:
            metrics["dev_link_auc"] = auc_sum / link_count
            summary += f", and a held-out edge outscores {auc_sum / link_count:.1%} of false ones"
        return Evaluation(metrics, [-metrics["dev_loss"]], summary, {})

    def _run_masked(
        self, model: Callable[..., Any], encoder: Encoder, indices: Sequence[int], draw: int
    ) -> PretrainingOutput:
        """Run `model` on masked examples. The masks depend on `draw` and the example, not on the batch."""
        knowledge = cast("MkeInputs", self.inputs).knowledge.select(indices)
        is_evaluation = draw == _EVALUATION_DRAW
        examples = [
            self.masker(
                self.inputs.examples[index][0], subgraph, [self.seed, draw, index], held_out=is_evaluation
            )
            for index, (subgraph,) in zip(indices, knowledge.subgraphs, strict=True)
        ]
        return model(encoder, knowledge, examples)


def run_pretraining(recipe: Recipe, graph: Graph | None, dataset: Dataset) -> Pretrained:
    """Pre-train on each question of `dataset` with its answer, and log the best weights as an artifact."""
    backbone = load_recipe_backbone(recipe)
    row_tokenizer = build_row_tokenizer(recipe, backbone)
    passages = [
        Passage.from_question(question, recipe)._replace(choices=[question.choices[question.answer or 0]])
        for question in dataset.train + dataset.dev
    ]
    features = build_mke_features(recipe, graph, passages)
    evidence = features.read_passages(passages)
    # The rows have no views, which would reveal masked words.
    examples, _ = tokenize_pairs(row_tokenizer, [[Pair(p.stem, p.choices[0])] for p in passages])
    masker = Masker(row_tokenizer)
    train_count = len(dataset.train)
    objectives = (
        PretrainingObjective(build_inputs(examples, evidence, slice(train_count)), masker, recipe.seed),
        PretrainingObjective(build_inputs(examples, evidence, slice(train_count, None)), masker, recipe.seed),
    )
    splits = {"train": dataset.train, "dev": dataset.dev}
    tags = {f"fingerprint.{name}": fingerprint_questions(split) for name, split in splits.items()}
    tags |= features.get_lineage_tags() | {"stage": "pretraining"}
    task = build_task(recipe, backbone, graph, row_tokenizer, objectives, tags)

    with (
        run_training(task, backbone, features.log_to_mlflow) as run_id,
        tempfile.TemporaryDirectory() as directory,
    ):
        scorer, checkpoint = load_best_scorer(task, backbone)
        save_scorer(Path(directory), task.recipe, scorer, task.backbone)
        build_lineage(task.recipe, tags, splits).save(Path(directory))
        mlflow.log_artifacts(directory, PRETRAINED_ARTIFACT)
        best_step = checkpoint.state.best_step
        best: Any = next(m for step, m in checkpoint.state.history if step == best_step and "dev_loss" in m)
        mlflow.log_metrics({f"best_{name}": value for name, value in (best | {"step": best_step}).items()})
    uri = f"runs:/{run_id}/{PRETRAINED_ARTIFACT}"
    logger.info(f"Kept step {best_step:,}. To continue from it, give mvp train start_from={uri}")
    return Pretrained(run_id=run_id, uri=uri, **{"dev_link_auc": None} | best)
