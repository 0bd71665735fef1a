"""`mvp evaluate`: logs a registered model's accuracy on labelled questions as an MLflow run."""

from pathlib import Path
from typing import Any

import mlflow

from ..features.data.answers import AnswerFormat
from ..features.data.questions import fingerprint_questions
from ..features.retrieval.slices import Slice, slice_by_column
from ..infra import tracking
from ..infra.console import get_logger
from ..infra.model_registry import find_version
from ..infra.process import raise_gc_threshold
from .evaluation.questions import LabelledQuestions, load_labelled_questions, parse_slice_columns
from .evaluation.selective import SelectiveAccuracy
from .inference.answer import Answer
from .inference.lineage import GENERATED_NOTE, ORACLE_NOTE
from .inference.loading import load_model
from .inference.versions import load_dev_records, log_records
from .records import Evaluated
from .reporting.page import ReportData, log_report

logger = get_logger(__name__)


@raise_gc_threshold()
def evaluate(
    model: str,
    *,
    data: str | Path | None = None,
    split: str = "dev",
    answer_format: AnswerFormat | None = None,
    slice: str | None = None,
    encoding: str = "auto",
    columns: str = "auto",
    device: str = "auto",
    backbone: str | None = None,
) -> Evaluated:
    """Score `model` on `split` of `data`, by default its training data. Another file is scored whole.

    `slice` is a comma-separated list of the file's columns. Each of their values gets its own accuracy.
    """
    predictor = load_model(model, device=device, backbone=backbone)
    lineage = predictor.lineage
    slice_columns = parse_slice_columns(slice)
    if is_generated := lineage.is_generated and not (data or slice_columns) and split == "dev":
        questions = [Answer.from_record(record).question for record in load_dev_records(find_version(model))]
        labelled = LabelledQuestions(questions, lineage.data, "generated", split, "auto", False, encoding)
    else:
        labelled = load_labelled_questions(
            lineage,
            data or lineage.data,
            split,
            answer_format,
            encoding,
            slice_columns,
            columns,
            [member.recipe for member in predictor.members],
        )
    questions = labelled.questions
    fingerprint = fingerprint_questions(questions)
    if labelled.data == lineage.data and split == "dev" and fingerprint != lineage.tags["fingerprint.dev"]:
        logger.warning(f"the dev set of {labelled.data} has changed since this model was trained")
    if overlap := lineage.find_overlap("train", questions):
        logger.warning(f"{len(overlap):,} of these questions are training questions of this model")

    params = {"evaluated.model": model, "evaluated.data": labelled.data, "evaluated.split": labelled.split}
    tags = {"fingerprint.questions": fingerprint, "oracle": str(labelled.is_oracle).lower()}
    with tracking.start_run(f"evaluate {model}", params, tags | predictor.device_tags) as run_id:
        report = ReportData(model, predictor.predict(questions))
        accuracy = report.get_accuracy()
        selective = SelectiveAccuracy.from_answers(report.answers)
        mlflow.log_metrics(accuracy.to_metrics("accuracy") | {"answered_share": selective.coverage})
        log_records((answer.to_record() for answer in report.answers), "predictions.jsonl")
        label = None if is_generated else f"{labelled.name}, {labelled.split}"
        log_report(report, predictor.members, lineage, label, slice_columns)
    sentences = [f"Accuracy {accuracy}", *[str(selective)] * (selective.coverage < 1)]
    sentences += [ORACLE_NOTE] * labelled.is_oracle + [GENERATED_NOTE] * is_generated
    return {
        "run_id": run_id,
        "split": labelled.split,
        "accuracy": accuracy.value,
        "interval": list(accuracy.interval),
        "questions": len(questions),
        "oracle": labelled.is_oracle,
        "generated": is_generated,
        "coverage": selective.coverage,
        "answered_accuracy": selective.accuracy,
        "accuracy_by_coverage": selective.curve,
        "slices": [
            _score_slice(report, column, data_slice)
            for column in slice_columns
            for data_slice in slice_by_column(questions, column)
        ],
        "summary": ". ".join(sentences),
    }


def _score_slice(report: ReportData, column: str, data_slice: Slice) -> dict[str, Any]:
    accuracy = report.get_accuracy(data_slice.mask)
    counts = {"column": column, "value": data_slice.name, "questions": accuracy.question_count}
    return counts | {"accuracy": accuracy.value, "interval": list(accuracy.interval)}
