"""Registers the best checkpoint of a training run."""

from collections.abc import Mapping
from dataclasses import replace

import mlflow

from ...infra.console import get_logger
from ...models.encoder.backbone import Backbone
from ..config.recipe import Recipe
from ..evaluation.metrics import Accuracy
from ..featurization.builder import get_splits
from ..inference.answer import Answer
from ..inference.bundle import ModelBundle
from ..inference.versions import log_records
from ..preparation.choice_task import ChoiceData
from ..preparation.task import load_recipe_backbone
from ..preparation.warm_start import build_lineage
from ..records import Trained
from ..reporting.page import ReportData, log_report
from ..training.run import load_best_scorer, run_training
from .packaging import register_model, summarize_model

logger = get_logger(__name__)


def train_and_register(data: ChoiceData, backbone: Backbone, tags: Mapping[str, str] = {}) -> Trained:
    """Train the task of `data` in an MLflow run with `tags`, and register its best checkpoint."""
    with run_training(data.task, backbone, data.log_to_mlflow, tags) as run_id:
        return register_checkpoint(data, backbone, run_id)


def load_cpu_backbone(recipe: Recipe) -> Backbone:
    """Return the backbone for registering a worker's checkpoint. A cluster's head need not have a GPU."""
    return load_recipe_backbone(
        recipe.model_copy(update={"device": "cpu", "precision": "fp32", "attention": "torch"})
    )


def register_checkpoint(data: ChoiceData, backbone: Backbone, run_id: str) -> Trained:
    """Register the best weights of the finished task of `data`, and log them to the active run `run_id`."""
    task = data.task
    dataset = data.features.dataset
    scorer, checkpoint = load_best_scorer(task, backbone)
    rows = checkpoint.best_probabilities["dev"].split([len(question.choices) for question in dataset.dev])
    probabilities = [row.tolist() for row in rows]
    examples = task.dev.inputs.examples
    answers = [*map(Answer.from_example, dataset.dev, probabilities, data.dev_pairs, examples, strict=True)]
    mke = None
    if (evidence := data.evidence) and data.features.mke:
        answers = [answer.add_evidence(evidence, i) for i, answer in enumerate(answers, len(dataset.train))]
        mke = replace(data.features.mke.retriever, names=evidence.names, vectors=evidence.knowledge.vectors)
    path_scorer = None
    if data.path_fit:
        state = checkpoint.state
        path_scorer = replace(
            data.path_fit.scorer, graph_weight=state.graph_weight, view_weights=state.view_weights
        )
        mlflow.log_metric("graph_weight", path_scorer.graph_weight)
        items = (item.scale(path_scorer.graph_weight) for item in data.dev_graph_evidence)
        answers = [replace(answer, graph_evidence=item) for answer, item in zip(answers, items, strict=True)]
    parts = data.features.retriever, task.row_tokenizer, task.backbone, scorer, mke, path_scorer
    bundle = ModelBundle(task.recipe, *parts)
    accuracy = Accuracy.from_answers(answers)
    best_step = checkpoint.state.best_step

    log_records((answer.to_record() for answer in answers), "dev_predictions.jsonl")
    config = scorer.config
    mlflow.log_params({"readout_layer_used": config.readout_layer, "tuned_layers_used": config.tuned_layers})
    mlflow.log_params({"views_used": task.recipe.views, "view_features_used": task.recipe.view_features})
    metrics = {"best_step": best_step, "trainable_parameters": bundle.count_parameters()}
    mlflow.log_metrics(accuracy.to_metrics("best_dev_accuracy") | metrics)
    lineage = build_lineage(task.recipe, task.lineage_tags, get_splits(dataset))
    uri = register_model(task.recipe.name, [bundle], lineage, accuracy)
    mlflow.set_tags({"model_uri": uri} | checkpoint.state.hardware)
    log_report(ReportData(uri, answers, checkpoint.state.history), [bundle], lineage)
    logger.info(f"Registered {uri}, from step {best_step:,}, with dev accuracy {accuracy}")
    if overlap := lineage.find_overlap("train", dataset.dev):
        logger.warning(f"its start was trained on {len(overlap):,} dev questions, so that is an overestimate")
    return summarize_model(run_id, uri, [bundle], lineage, accuracy)
