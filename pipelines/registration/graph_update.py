"""Registers a new version of a model that has the same weights and another graph."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlflow

from ...features.data.column_names import replace_edge_columns
from ...features.graph.aliases import read_aliases
from ...features.graph.graph import Graph
from ...infra.console import get_logger
from ...infra.errors import UserError
from ...infra.model_registry import download_model, find_version, get_version_uri
from ...infra.tracking import start_run
from ..config.recipe import Recipe
from ..evaluation.metrics import Accuracy
from ..inference.answer import Answer
from ..inference.bundle import ModelBundle
from ..inference.lineage import WEIGHTS_TAG
from ..inference.predictor import Predictor
from ..inference.versions import get_weights_id, load_dev_records, log_records
from ..records import Updated
from ..reporting.page import ReportData, log_report
from .packaging import register_model, summarize_model

logger = get_logger(__name__)

_MAX_LISTED = 10


def register_update(
    model: str,
    graph: Graph,
    source: Recipe,
    aliases_source: str | None,
    name: str | None,
    encoding: str,
    device: str,
    backbone: str | None,
) -> Updated:
    """Register `model` on `graph`, which was read with the settings of `source`.

    `aliases_source` is a file, `none`, or None to keep the aliases.
    """
    version = find_version(model)
    source_uri = get_version_uri(version)
    previous_answers = [*map(Answer.from_record, load_dev_records(version))]
    with download_model(source_uri) as directory:
        previous = Predictor.load(directory, device=device)
    if not (readers := [member for member in previous.members if member.pruned_retriever.graph]):
        raise UserError(f"{source_uri} reads no graph, so there is none to replace. Train with graph=FILE")
    unseen_relations = sorted(
        {r for member in readers for r in {*graph.relations} - {*_get_known_relations(member)}}
    )
    changes = {"graph": source.graph, "names": source.names} | (
        {"aliases": aliases_source} if aliases_source else {}
    )
    aliases = (
        read_aliases(Path(aliases_source), graph, encoding) if aliases_source not in (None, "none") else ()
    )

    def update_member(member: ModelBundle) -> ModelBundle:
        retriever = member.pruned_retriever
        if not retriever.graph:
            return member
        retriever = retriever.replace_graph(graph, aliases if aliases_source else retriever.aliases)
        mke = member.mke and replace(member.mke, graph=retriever.graph)
        columns = replace_edge_columns(member.recipe.columns, source.columns)
        recipe = member.recipe.model_copy(update=changes | {"columns": columns})
        return replace(member, recipe=recipe, retriever=retriever, mke=mke)

    members = [*map(update_member, previous.members)]
    # The feature views hold rows of the old graph.
    tags = {
        key: value
        for key, value in previous.lineage.tags.items()
        if key not in ("feature_view", "subgraph_view")
    }
    tags |= {
        "fingerprint.graph": graph.fingerprint,
        "updated_from": source_uri,
        WEIGHTS_TAG: get_weights_id(version),
    }
    lineage = replace(previous.lineage, tags=tags)
    predictor = Predictor(
        members, lineage, previous.ensemble, device=device, backbone=backbone, one_at_a_time=True
    )
    predictor.load_backbones()

    name = name or version.name
    with start_run(
        f"update {name}", {"updated.model": source_uri, "updated.graph": source.graph}, tags
    ) as run_id:
        answers = predictor.predict([answer.question for answer in previous_answers])
        accuracy = Accuracy.from_answers(answers)
        changed_answers = _list_changed_answers(previous_answers, answers)
        log_records((answer.to_record() for answer in answers), "dev_predictions.jsonl")
        mlflow.log_dict(
            {"changed_answers": changed_answers, "unseen_relations": unseen_relations}, "update.json"
        )
        mlflow.log_metrics(accuracy.to_metrics("dev_accuracy") | {"changed_answers": len(changed_answers)})
        member_tags = {"members": version.tags["members"]} if previous.ensemble else {}
        uri = register_model(name, members, lineage, accuracy, previous.ensemble, member_tags)
        mlflow.set_tag("model_uri", uri)
        log_report(ReportData(uri, answers), members, lineage)

    logger.info(f"{len(changed_answers):,} of {len(answers):,} dev answers changed")
    for change in changed_answers[:_MAX_LISTED]:
        before, after = (
            "no answer" if change[f"abstained_{key}"] else repr(change[key]) for key in ("before", "after")
        )
        logger.info(f"  {change['id']}: {change['question']!r} from {before} to {after}")
    if unseen_relations:
        listed = ", ".join(map(repr, unseen_relations[:_MAX_LISTED])) + ", ..." * (
            len(unseen_relations) > _MAX_LISTED
        )
        logger.warning(f"training never saw these relations, so only their names count: {listed}")
    logger.info(f"Registered {uri}, with the weights of {source_uri} and dev accuracy {accuracy}")
    return Updated(
        **summarize_model(run_id, uri, members, lineage, accuracy),
        updated_from=source_uri,
        previous_dev_accuracy=float(version.tags["dev_accuracy"]),
        changed_answers=changed_answers,
        unseen_relations=unseen_relations,
    )


def _get_known_relations(member: ModelBundle) -> Sequence[str]:
    """Return the relations that `member` was trained on, or without a path scorer those of its graph."""
    graph = member.retriever.graph
    return member.path_scorer.relations if member.path_scorer else graph.relations if graph else ()


def _list_changed_answers(previous: Sequence[Answer], current: Sequence[Answer]) -> list[dict[str, Any]]:
    return [
        {
            "id": after.question.id,
            "question": after.question.question,
            "before": before.text,
            "after": after.text,
            "abstained_before": before.abstained,
            "abstained_after": after.abstained,
            "label": after.question.choices[after.question.answer or 0],
        }
        for before, after in zip(previous, current, strict=True)
        if (before.text, before.abstained) != (after.text, after.abstained)
    ]
