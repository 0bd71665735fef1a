"""Turns stored features into the task of choosing the correct answer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import mlflow

from ...features.data.duplicates import group_duplicates
from ...features.retrieval.pairs import Pair
from ...infra.console import get_logger
from ...models.encoder.backbone import Backbone
from ..config.recipe import Recipe
from ..featurization.builder import Features
from ..featurization.mke.retriever import MkeEvidence
from ..inference.bundle import build_inputs, select_read_views, select_views, tokenize_pairs
from ..path_scoring.evidence import GraphEvidence
from ..path_scoring.view_features import FEATURE_NAMES, compute_view_features
from .objective import ChoiceObjective
from .path_fit import PathFit, fit_path_scorer
from .task import Task, build_row_tokenizer, build_task
from .view_selection import select_text_views, select_view_features

logger = get_logger(__name__)

# Where the graph decides the task, the head serves only questions that have no path.
_MAX_FALLBACK_QUESTIONS = 400


@dataclass(frozen=True)
class ChoiceData:
    """A task, with the data that explains the trained model's dev predictions."""

    task: Task
    features: Features
    dev_pairs: list[list[Pair]]
    evidence: MkeEvidence | None  # Of the training questions, and then of the dev questions.
    truncation_counts: Counter[str]
    path_fit: PathFit | None
    dev_graph_evidence: Sequence[GraphEvidence]  # Before the graph's weight is fitted.

    def log_to_mlflow(self) -> None:
        self.features.log_to_mlflow()
        mlflow.log_metrics({f"cut_{part}": count for part, count in self.truncation_counts.items()})
        if self.path_fit:
            mlflow.log_metric("path_accuracy", self.path_fit.accuracy)


def prepare_choice_data(
    recipe: Recipe, features: Features, backbone: Backbone, checkpoint_path: Path | None = None
) -> ChoiceData:
    """Read the train and dev rows of `features`, fit the path scorer, and tokenize them for `backbone`."""
    dataset = features.dataset
    graph = features.retriever.graph
    questions = dataset.train + dataset.dev
    pairs = features.read_pairs(questions)
    labels = cast("list[int]", [question.label for question in questions])
    train = slice(len(dataset.train))
    dev = slice(len(dataset.train), None)
    row_tokenizer = build_row_tokenizer(recipe, backbone)

    path_fit = None
    train_scores = []
    dev_evidence = []
    if graph and features.retriever.finds_relation_paths:
        links = [[pair.links for pair in choices] for choices in pairs]
        path_fit = fit_path_scorer(features, links[train], backbone, row_tokenizer)
        train_scores = path_fit.train_scores
        dev_evidence = path_fit.scorer.explain(
            graph, path_fit.aligner, [q.stem for q in dataset.dev], links[dev]
        )
    # From generated questions, a prefix would learn only their templates.
    if path_fit and (path_fit.is_decisive or dataset.is_generated):
        recipe = _omit_text_training(recipe)
        if recipe.epochs == 0:
            train = slice(min(len(dataset.train), _MAX_FALLBACK_QUESTIONS))
    if recipe.view_features == "auto":
        selected = (
            select_view_features(recipe, pairs[train], labels[train], train_scores) if path_fit else "none"
        )
        recipe = recipe.model_copy(update={"view_features": selected})
    if recipe.views == "auto":
        views = select_text_views(recipe, backbone, row_tokenizer, pairs[train], labels[train], train_scores)
        recipe = recipe.model_copy(update={"views": views})

    examples, truncation_counts = tokenize_pairs(row_tokenizer, select_views(recipe, pairs))
    evidence = features.mke and features.mke.read_questions(questions)

    def build_objective(
        subset: slice, groups: Sequence[int], scores: Sequence[Sequence[float]]
    ) -> ChoiceObjective:
        names = FEATURE_NAMES[recipe.view_features]
        view_features = [
            compute_view_features(choices, names, recipe.m) for choices in pairs[subset] if path_fit
        ]
        return ChoiceObjective(
            build_inputs(examples, evidence, subset), labels[subset], groups, scores, view_features
        )

    objectives = (
        build_objective(train, (), train_scores[train]),
        build_objective(dev, group_duplicates(dataset.dev), [item.scores for item in dev_evidence]),
    )
    tags = features.get_lineage_tags()
    task = build_task(recipe, backbone, graph, row_tokenizer, objectives, tags, checkpoint_path)
    dev_pairs = select_read_views(recipe, pairs[dev])
    return ChoiceData(task, features, dev_pairs, evidence, truncation_counts, path_fit, dev_evidence)


def _omit_text_training(recipe: Recipe) -> Recipe:
    """Return `recipe` for a task that the graph decides. Skipping its steps is a form of early stopping."""
    changes: dict[str, object] = {
        key: "none" for key in ("views", "view_features") if getattr(recipe, key) == "auto"
    }
    if recipe.epochs != 0 and recipe.patience != "none" and recipe.head == "fitted":
        logger.info("The graph decides this task, so no prefix is trained. patience=none would train one")
        changes["epochs"] = 0
    return recipe.model_copy(update=changes)
