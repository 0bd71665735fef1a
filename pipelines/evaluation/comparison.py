"""Compares a candidate with the champion, on independent questions that neither was trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from ...features.data.answers import AnswerFormat
from ...features.data.duplicates import group_duplicates
from ...features.data.questions import Question, fingerprint_questions
from ...features.data.readers import read_questions
from ...infra.console import get_logger
from ...infra.errors import UserError
from ...infra.model_registry import download_model, get_version_uri
from ..inference.answer import Answer
from ..inference.lineage import ModelLineage
from ..inference.versions import get_weights_id, load_dev_records
from .metrics import Comparison

logger = get_logger(__name__)

_SIGNIFICANCE_LEVEL = 0.05


def compare_on_dev(candidate: ModelVersion, champion: ModelVersion) -> dict[str, Any]:
    """Return the evidence for promoting `candidate`, from the dev predictions that both runs logged."""
    uris = [get_version_uri(candidate), get_version_uri(champion)]
    fingerprint = candidate.tags["fingerprint.dev"]
    if fingerprint != champion.tags["fingerprint.dev"]:
        raise UserError(
            f"{uris[0]} and the champion, {uris[1]}, have different dev questions. "
            "Give --holdout FILE to compare them on the same ones"
        )
    records_by_version = [load_dev_records(candidate), load_dev_records(champion)]
    questions = [Answer.from_record(record).question for record in records_by_version[0]]
    if not (indices := _select_independent(questions, uris, ["train"])):
        raise UserError(
            f"{' or '.join(uris)} was trained on every dev question, through start_from or a member. "
            "Give --holdout FILE to compare them on new questions"
        )
    # An ensemble's weights were fitted on dev, so its cross-validated answers are used, except between
    # versions with the same weights, where an update has none.
    key = "answer" if _is_update(candidate, champion) else "cross_validated_answer"
    outcomes = [
        [questions[i].is_correct(records[i].get(key, records[i]["answer"])) for i in indices]
        for records in records_by_version
    ]
    source = "dev questions, which also chose their checkpoints and trials (--holdout FILE is fairer)"
    return _summarize_outcomes(outcomes, candidate, champion, source) | {
        "basis": "dev",
        "fingerprint": fingerprint,
    }


def compare_on_holdout(
    candidate: ModelVersion,
    champion: ModelVersion,
    path: Path,
    answer_format: AnswerFormat,
    encoding: str,
    columns: str,
    device: str,
) -> dict[str, Any]:
    """Return the evidence for promoting `candidate`, from the questions in `path` that are new to both."""
    uris = [get_version_uri(candidate), get_version_uri(champion)]
    is_oracle = candidate.tags["oracle"] == "true"
    questions = read_questions(
        path,
        answer_format=answer_format,
        require_answers=True,
        gold_fact=is_oracle,
        encoding=encoding,
        columns=columns,
    )
    questions = [questions[index] for index in _select_independent(questions, uris, ["train", "dev", "test"])]
    if not questions:
        raise UserError(
            f"{path} is no holdout: all its questions are in these models' train, dev or test sets"
        )
    # PyTorch takes seconds to import, and a comparison on dev does not need it.
    from ..inference.loading import load_model

    outcomes = [
        [answer.is_correct for answer in load_model(uri, device=device).predict(questions)] for uri in uris
    ]
    evidence = _summarize_outcomes(outcomes, candidate, champion, "held-out questions")
    return evidence | {"basis": "holdout", "fingerprint": fingerprint_questions(questions)}


def _select_independent(
    questions: Sequence[Question], uris: Sequence[str], splits: Sequence[str]
) -> list[int]:
    """Return the index of one question of each group of near-duplicates that no model has in `splits`."""
    groups = group_duplicates(questions)
    selected = set(groups)
    if repeat_count := len(questions) - len(selected):
        logger.info(f"{repeat_count:,} questions are left out: they repeat others")
    group_by_question = dict(zip(questions, groups, strict=True))
    for uri in uris:
        with download_model(uri) as directory:
            lineage = ModelLineage.load(directory)
        for split in splits:
            if seen := selected.intersection(
                map(group_by_question.get, lineage.find_overlap(split, questions))
            ):
                logger.info(f"{len(seen):,} questions are left out: they are in the {split} set of {uri}")
                selected -= seen
    return sorted(selected)


def _is_update(candidate: ModelVersion, champion: ModelVersion) -> bool:
    """Return whether `candidate` is a later version with the weights of `champion`."""
    return get_weights_id(candidate) == get_weights_id(champion) and int(candidate.version) > int(
        champion.version
    )


def _summarize_outcomes(
    outcomes: list[list[bool]], candidate: ModelVersion, champion: ModelVersion, source: str
) -> dict[str, Any]:
    comparison = Comparison.from_outcomes(outcomes[0], outcomes[1])
    count = comparison.question_count
    champion_uri = get_version_uri(champion)
    is_accepted = comparison.p_value < _SIGNIFICANCE_LEVEL
    test = f"with p = {comparison.p_value:.2g} where under {_SIGNIFICANCE_LEVEL} is needed"
    if is_update := _is_update(candidate, champion):
        # New facts rarely touch the labelled questions, so an update only has to be no worse.
        loss_p_value = Comparison.from_outcomes(outcomes[1], outcomes[0]).p_value
        is_accepted = loss_p_value >= _SIGNIFICANCE_LEVEL
        verdict = (
            "not significantly worse" if is_accepted else "significantly worse, or the labels are outdated"
        )
        test = f"whose weights it has, and is {verdict} (p = {loss_p_value:.2g})"
    return {
        "accepted": is_accepted,
        "reason": f"It scores {comparison} against {champion_uri}, {test}, on {count:,} {source}",
        "update": is_update,
        "accuracy": sum(outcomes[0]) / count,
        "champion_accuracy": sum(outcomes[1]) / count,
        "gain_interval": list(comparison.interval),
        "p_value": comparison.p_value,
        "wins": comparison.wins,
        "losses": comparison.losses,
        "questions": count,
    }
