"""Computes the report's statistics, and renders them with the template in `templates/`."""

import hashlib
from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, repeat
from pathlib import Path
from typing import Any

import mlflow
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...features.data.duplicates import group_duplicates
from ...features.data.questions import Question
from ...features.retrieval.pairs import Pair
from ...features.retrieval.relation_paths import PairLinks
from ...features.retrieval.retriever import Retriever
from ...features.retrieval.slices import Slice, slice_by_column, slice_by_coverage, slice_by_wording
from ..evaluation.metrics import Accuracy, Comparison
from ..evaluation.selective import SelectiveAccuracy
from ..inference.answer import Answer
from ..inference.bundle import ModelBundle
from ..inference.lineage import GENERATED_NOTE, ORACLE_NOTE, ModelLineage
from .charts import Calibration, History, plot_calibration, plot_coverage, plot_curves

_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
_MAX_DRAWN_PATHS = 3

_Links = Sequence[Sequence[PairLinks]]


@dataclass(frozen=True)
class ReportData:
    uri: str
    answers: Sequence[Answer]
    history: History = ()

    def get_accuracy(self, mask: Sequence[bool] | None = None) -> Accuracy:
        selectors = mask or repeat(True)
        groups = [*compress(self.duplicate_groups, selectors)]
        return Accuracy.from_answers([*compress(self.answers, selectors)], groups)

    @cached_property
    def duplicate_groups(self) -> list[int]:
        return group_duplicates([answer.question for answer in self.answers])


def log_report(
    report: ReportData,
    members: Sequence[ModelBundle],
    lineage: ModelLineage,
    label: str | None = None,
    columns: Sequence[str] = (),
) -> None:
    """Log the report on one model as the artifact `report.html` of the active run."""
    mlflow.log_text(render_report([report], members, lineage, label, columns), "report.html")


def render_report(
    reports: Sequence[ReportData],
    members: Sequence[ModelBundle],
    lineage: ModelLineage,
    label: str | None,
    columns: Sequence[str] = (),
) -> str:
    """Return the HTML for one or two `reports` on the same questions, which `label` names unless dev.

    The questions are also sliced by their `columns`.
    """
    questions = [answer.question for answer in reports[0].answers]
    uris = [report.uri for report in reports]
    retriever = max(
        (m.retriever for m in members), key=lambda r: (r.finds_relation_paths, r.graph is not None)
    )
    links = retriever.find_links(questions) if retriever.finds_relation_paths else []
    slice_groups = {f"Column {column}": slice_by_column(questions, column) for column in columns}
    slice_groups |= _build_slices(reports, members, retriever, links)
    selective = [SelectiveAccuracy.from_answers(report.answers) for report in reports]
    slices = [*chain.from_iterable(slice_groups.values())]
    calibrations = [Calibration.from_answers(report.answers) for report in reports]
    notes = [] if label else ["Dev also selected the checkpoint, so its accuracy is an overestimate."]
    if overlap := lineage.find_overlap("train", questions):
        notes.append(f"{len(overlap):,} of these questions are training questions of {uris[0]}.")
    script = (_TEMPLATE_DIRECTORY / "report.js").read_text(encoding="utf-8")
    loader = FileSystemLoader(_TEMPLATE_DIRECTORY)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return environment.get_template("report.html").render(
        uris=uris,
        label=label or f"{lineage.tags['data']}, dev",
        notes=notes
        + [ORACLE_NOTE] * lineage.is_oracle
        + [GENERATED_NOTE] * (lineage.is_generated and not label),
        overall=_score_slice(reports, Slice("All", "", [True] * len(questions))),
        calibrations=calibrations,
        selective=selective,
        unlinked=_list_unlinked(questions, links),
        charts={
            "Training curves": plot_curves(uris, [report.history for report in reports]),
            "Calibration": plot_calibration(uris, calibrations),
            "Accuracy against coverage": plot_coverage(uris, selective),
        },
        tables={title: [_score_slice(reports, s) for s in group] for title, group in slice_groups.items()},
        slices=slices,
        questions=[_build_question_record(index, reports, slices) for index in range(len(questions))],
        thumbnails=_encode_thumbnails(reports, members),
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _build_slices(
    reports: Sequence[ReportData], members: Sequence[ModelBundle], retriever: Retriever, links: _Links
) -> dict[str, list[Slice]]:
    """Return the slices of the questions in `reports`, by the title of their table."""
    questions = [answer.question for answer in reports[0].answers]
    groups = {}
    if links:
        connections = [[bool(pair.records) for pair in pairs] for pairs in links]
        groups["A path joins the question to"] = slice_by_coverage(questions, connections)
    elif retriever.graph:
        connections = retriever.find_connected_choices(questions)
        groups["An edge joins the question to"] = slice_by_coverage(questions, connections)
    groups["Kinds of question"] = slice_by_wording(questions, retriever.graph)
    if any(member.mke and member.mke.resources for member in members):
        mask = [any(report.answers[index].images for report in reports) for index in range(len(questions))]
        definition = "Whether any of the question's keywords has an image"
        inverse_mask = [not has_image for has_image in mask]
        groups["Images"] = [Slice("One or more", definition, mask), Slice("None", definition, inverse_mask)]
    return groups


def _list_unlinked(questions: Sequence[Question], links: _Links) -> dict[str, list[str]]:
    """Return the texts that name no concept, the most frequent first, by the title of their list."""
    stems = Counter[str]()
    choices = Counter[str]()
    for question, pairs in zip(questions, links, strict=False):
        stems.update([] if pairs[0].stem_entities else [question.question])
        choices.update(
            text for text, pair in zip(question.choices, pairs, strict=True) if not pair.choice_entities
        )
    counters = {"Questions": stems, "Choices": choices}
    return {
        title: [text for text, _ in counter.most_common()] for title, counter in counters.items() if counter
    }


def _score_slice(reports: Sequence[ReportData], data_slice: Slice) -> dict[str, Any]:
    mask = data_slice.mask
    size = sum(mask)
    accuracies = [report.get_accuracy(mask) for report in reports] if size else []
    comparison = None
    if size and len(reports) == 2:
        outcomes = [[answer.is_correct for answer in compress(report.answers, mask)] for report in reports]
        groups = [*compress(reports[0].duplicate_groups, mask)]
        comparison = Comparison.from_outcomes(*outcomes, groups=groups)
    return {"slice": data_slice, "size": size, "accuracies": accuracies, "comparison": comparison}


def _build_question_record(index: int, reports: Sequence[ReportData], slices: list[Slice]) -> dict[str, Any]:
    answers = [report.answers[index] for report in reports]
    question = answers[0].question
    return {
        "id": question.id,
        "stem": question.stem,
        "choices": question.choices,
        "label": question.label,
        "slices": [slice_index for slice_index, data_slice in enumerate(slices) if data_slice.mask[index]],
        "answers": [
            {
                "chosen": answer.index,
                "probabilities": [round(value, 3) for value in answer.probabilities],
                "knowledge": [*map(_list_knowledge, answer.knowledge)],
                "images": answer.images,
                "abstained": answer.abstained,
                "fallback": answer.graph_evidence and answer.graph_evidence.fallback,
                "evidence": _list_evidence(answer),
            }
            for answer in answers
        ],
    }


def _list_evidence(answer: Answer) -> list[list[Any]]:
    """Return the heaviest paths of each choice."""
    paths_by_choice = answer.graph_evidence.paths if answer.graph_evidence else [()] * len(answer.knowledge)
    return [
        [path._replace(weight=round(path.weight, 2)) for path in paths[:_MAX_DRAWN_PATHS]]
        for paths in paths_by_choice
    ]


def _encode_thumbnails(reports: Sequence[ReportData], members: Sequence[ModelBundle]) -> dict[str, str]:
    hashes = {image["image"] for report in reports for answer in report.answers for image in answer.images}
    resources = (resource for member in members if member.mke for resource in member.mke.resources)
    return {r.pixel_hash: b64encode(r.thumbnail).decode() for r in resources if r.pixel_hash in hashes}


def _list_knowledge(pair: Pair) -> list[tuple[str, str]]:
    return [
        *(("self", " ".join(edge)) for edge in [pair.self_view] if edge),
        *(("consensus", " ".join(edge)) for edge in dict.fromkeys(pair.consensus_view) if edge),
        *(("path", "; ".join(map(" ".join, path))) for path in pair.paths),
        *(("fact", fact) for fact in pair.facts),
        *(("subgraph", " ".join(edge)) for edge in pair.subgraph),
    ]
