"""Fits the weights of an ensemble of registered models, and registers it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import mlflow
import numpy as np
from mlflow.entities.model_registry import ModelVersion

from ...features.data.canonical_form import hash_question
from ...features.data.duplicates import group_duplicates
from ...features.data.questions import fingerprint_questions
from ...infra.console import get_logger
from ...infra.errors import UserError
from ...infra.model_registry import download_model
from ...models.scoring.ensemble import (
    Combination,
    Method,
    compute_agreement,
    cross_validate_combination,
    stack_probabilities,
)
from ..config.ensemble_recipe import EnsembleRecipe
from ..evaluation.metrics import Accuracy, Comparison
from ..evaluation.questions import load_labelled_questions
from ..inference.answer import Answer
from ..inference.bundle import ModelBundle
from ..inference.lineage import WEIGHTS_TAG, ModelLineage
from ..inference.predictor import EnsembleSpec, Predictor, combine_answers
from ..inference.versions import load_dev_records, log_records
from ..reporting.page import ReportData, log_report
from .packaging import register_model, summarize_model

logger = get_logger(__name__)


def load_member(uri: str) -> tuple[ModelBundle, ModelLineage]:
    with download_model(uri) as directory:
        if EnsembleSpec.load_if_present(directory):
            raise UserError(f"{uri} is an ensemble itself. Name its members instead")
        return ModelBundle.load(directory), ModelLineage.load(directory)


def merge_lineages(lineages: Sequence[ModelLineage]) -> ModelLineage:
    """Return a lineage with the questions of all `lineages`, and the tags on which they agree."""
    first = lineages[0]
    hashes = {
        split: sorted(set().union(*(lineage.question_hashes[split] for lineage in lineages)))
        for split in first.question_hashes
    }
    tags = {k: v for k, v in first.tags.items() if all(lineage.tags.get(k) == v for lineage in lineages)}
    tags = {key: value for key, value in tags.items() if key not in ("updated_from", WEIGHTS_TAG)}
    return replace(first, tags={"data": first.tags["data"]} | tags, question_hashes=hashes)


def collect_member_answers(
    recipe: EnsembleRecipe,
    versions: Sequence[ModelVersion],
    members: Sequence[ModelBundle],
    lineage: ModelLineage,
) -> tuple[list[list[Answer]], ModelLineage]:
    """Return each member's answers to the questions that weights are fitted on, and `lineage` with those."""
    if recipe.data == "auto":
        if "fingerprint.dev" not in lineage.tags:
            raise UserError("These models have different dev sets. Give data=NAME or data=FILE to fit on")
        return [[*map(Answer.from_record, load_dev_records(version))] for version in versions], lineage
    dev = load_labelled_questions(
        lineage,
        recipe.data,
        "dev",
        encoding=recipe.encoding,
        columns=recipe.columns,
        member_recipes=[member.recipe for member in members],
    )
    if dev.is_oracle != lineage.is_oracle:
        raise UserError("data=obqa-oracle goes with members that were trained on it, and with no others")
    if count := len(lineage.find_overlap("test", dev.questions)):
        raise UserError(
            f"{count:,} questions of {recipe.data} are test questions, so nothing is fitted on it"
        )
    tags = lineage.tags | {"data": dev.name, "fingerprint.dev": fingerprint_questions(dev.questions)}
    tags.pop("generated", None)
    dev_hashes = sorted({*lineage.question_hashes["dev"], *map(hash_question, dev.questions)})
    hashes = lineage.question_hashes | {"dev": dev_hashes}
    lineage = ModelLineage(dev.data, dev.answer_format, tags, hashes, dev.split == "all", dev.encoding)
    predictor = Predictor(members, lineage, device=recipe.device, one_at_a_time=True)
    return predictor.predict_by_member(dev.questions), lineage


def fit_and_register(
    run_id: str,
    recipe: EnsembleRecipe,
    uris: Sequence[str],
    members: Sequence[ModelBundle],
    lineage: ModelLineage,
    answers_by_member: list[list[Answer]],
) -> dict[str, Any]:
    """Register the ensemble that `answers_by_member` gives in the run `run_id`, and return its record."""
    questions = [answer.question for answer in answers_by_member[0]]
    if overlap := lineage.find_overlap("train", questions):
        logger.warning(f"a member was trained on {len(overlap):,} of these questions, which overestimates it")
    labels = np.array([question.label for question in questions])
    groups = group_duplicates(questions)
    probabilities = stack_probabilities([[a.probabilities for a in answers] for answers in answers_by_member])
    combination = Combination.fit(recipe.method, probabilities, labels)
    selected = np.flatnonzero(combination.weights).tolist()
    spec = EnsembleSpec(
        [uris[i] for i in selected], combination.select_members(selected), recipe.one_at_a_time
    )
    answers = combine_answers(spec, [answers_by_member[index] for index in selected])
    accuracy = Accuracy.from_answers(answers, groups)

    def get_accuracy(choices: np.ndarray) -> Accuracy:
        return replace(accuracy, correct_count=int((choices == labels).sum()))

    member_choices = probabilities.argmax(2)
    best_member_choices = member_choices[(member_choices == labels).sum(1).argmax()]
    choices_by_method = {
        method: cross_validate_combination(method, probabilities, labels, groups).argmax(1)
        for method in get_args(Method)
    }
    held_out_choices = choices_by_method[recipe.method]
    comparison = Comparison.from_outcomes(held_out_choices == labels, best_member_choices == labels, groups)
    metrics = {
        "cross_validated_accuracy": get_accuracy(held_out_choices).value,
        "best_member_accuracy": get_accuracy(best_member_choices).value,
        "gain": comparison.gain,
        "agreement": compute_agreement(probabilities),
    }
    summary: dict[str, Any] = metrics | {
        "gain_interval": list(comparison.interval),
        "members": [],
        "methods": {},
    }
    for index, uri in enumerate(uris):
        member_accuracy = get_accuracy(member_choices[index])
        fit = {"weight": combination.weights[index], "temperature": combination.temperatures[index]}
        summary["members"].append({"model_uri": uri, "dev_accuracy": member_accuracy.value} | fit)
        logger.info(f"{uri}, weight {fit['weight']:.2f}: {member_accuracy}")
    for method, choices in choices_by_method.items():
        summary["methods"][method] = get_accuracy(choices).value
        logger.info(f"Cross-validated, {method}: {get_accuracy(choices)}")
    logger.info(
        f"Two members give the same answer to {metrics['agreement']:.0%} of the questions, on average"
    )

    mlflow.log_metrics(metrics | accuracy.to_metrics("dev_accuracy"))
    mlflow.log_dict(summary, "ensemble.json")
    predictions = zip(answers, held_out_choices.tolist(), strict=True)
    log_records(
        (a.to_record() | {"cross_validated_answer": i} for a, i in predictions), "dev_predictions.jsonl"
    )
    members = [members[index] for index in selected]
    tags = metrics | {"members": " ".join(spec.members)}
    uri = register_model(recipe.name, members, lineage, accuracy, spec, tags)
    log_report(ReportData(uri, answers), members, lineage)
    logger.info(
        f"Registered {uri}. Cross-validated gain of {recipe.method} over the best member: {comparison}"
    )
    return {**summarize_model(run_id, uri, members, lineage, accuracy), **summary}
