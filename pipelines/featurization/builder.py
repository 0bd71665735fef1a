"""Retrieves each pair's knowledge, validates it and stores it in Feast."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from ...features.data.datasets import Dataset
from ...features.data.questions import Question, fingerprint_questions
from ...features.graph.graph import Graph, load_graph
from ...features.retrieval.pairs import Pair
from ...features.retrieval.question_batch import group_by_question
from ...features.retrieval.retriever import Retriever
from ...infra.console import get_logger
from ...infra.errors import UserError
from ...infra.files import compute_fingerprint, write_atomically
from ...infra.settings import get_online_store
from ..config.recipe import Recipe
from .selection import DatasetSelection, select_dataset

if TYPE_CHECKING:
    from ...features.store.pair_store import PairStore
    from .mke.builder import MkeFeatures

logger = get_logger(__name__)

# Increment this with any change to the checks or their report.
_REPORT_REVISION = 2


@dataclass(frozen=True)
class Features:
    dataset: Dataset  # With only the training questions that are in use.
    retriever: Retriever
    store: PairStore
    report: dict[str, Any]
    retrieved_count: int
    mke: MkeFeatures | None

    def read_pairs(self, questions: Sequence[Question]) -> list[list[Pair]]:
        keys = [key for question in questions for key in self.store.get_keys(question)]
        return group_by_question(self.store.read_pairs(keys), questions)

    def get_lineage_tags(self) -> dict[str, str]:
        """Return the MLflow tags that identify the data. Equal fingerprints mean equal content."""
        graph = self.retriever.graph
        splits = get_splits(self.dataset)
        return {f"fingerprint.{name}": fingerprint_questions(split) for name, split in splits.items()} | {
            "fingerprint.graph": graph.fingerprint if graph else "none",
            "feature_view": self.store.view_name,
            "data": self.dataset.name,
            "oracle": str(self.dataset.is_oracle).lower(),
            **({"generated": "true"} if self.dataset.is_generated else {}),
            **(self.mke.get_lineage_tags() if self.mke else {}),
        }

    def log_to_mlflow(self) -> None:
        """Log the validation report and the data's statistics to the active run."""
        import mlflow

        mlflow.log_dict(self.report, "validation.json")
        sizes = {f"{name}_questions": float(len(split)) for name, split in get_splits(self.dataset).items()}
        statistics = {name: self.report[name] for name in ("coverage", "near_duplicates")}
        mlflow.log_metrics(sizes | statistics | {"pairs_retrieved": self.retrieved_count})
        if self.mke:
            self.mke.log_to_mlflow()


def get_splits(dataset: Dataset) -> dict[str, list[Question]]:
    return {"train": dataset.train, "dev": dataset.dev, "test": dataset.test}


def load_recipe_graph(recipe: Recipe) -> Graph | None:
    if recipe.graph == "auto":
        raise UserError("Your own data needs a graph to be named: graph=FILE, graph=conceptnet or graph=none")
    return load_graph(recipe.graph, recipe.encoding, recipe.columns, recipe.names)


def build_retriever(recipe: Recipe, dataset: Dataset) -> Retriever:
    return Retriever.build(
        load_recipe_graph(recipe),
        dataset.train,
        dataset.book,
        rule=recipe.self_view,
        dictionary=None if recipe.dictionary == "none" else Path(recipe.dictionary),
        encoding=recipe.encoding,
        depth=max(recipe.m, recipe.facts),
        # They cost little beside the relation paths, and then one feature view serves every `views`.
        finds_paths=recipe.path_scorer is True or recipe.views in ("auto", "multi-hop"),
        finds_relation_paths=recipe.path_scorer is True,
        aliases=None if recipe.aliases == "none" else Path(recipe.aliases),
        excludes_siblings=recipe.siblings == "exclude",
    )


def build_features(recipe: Recipe) -> Features:
    """Return the features of `recipe`, after computing and storing any that are missing."""
    selection = select_dataset(recipe)
    if sizes := selection.duplicate_group_sizes:
        logger.info(f"{sum(sizes):,} questions are near-duplicates, in {len(sizes):,} groups")
    retriever = build_retriever(recipe, selection.selected)
    # Feast takes seconds to import, which an error in the files above need not wait for.
    from ...features.store.pair_store import PairStore

    store = PairStore(retriever)
    questions = [*chain(*get_splits(selection.selected).values())]
    report, retrieved_count = _fill_store(store, selection, questions, retriever.graph)
    for check in report["checks"]:
        # Coverage is that of the paths or of the self view, and a run may read neither.
        if not check["success"] and (
            recipe.path_scorer or recipe.views != "none" or check["suite"] != "features"
        ):
            logger.warning(check["message"])
    logger.info(f"Features: {report['pairs']:,} pairs, of which {retrieved_count:,} had to be retrieved")
    mke = None
    if recipe.model == "mke":
        from .mke.builder import build_mke_features
        from .mke.retriever import Passage

        passages = [Passage.from_question(question, recipe) for question in questions]
        mke = build_mke_features(recipe, retriever.graph, passages)
    return Features(selection.selected, retriever, store, report, retrieved_count, mke)


def build_driver_features(recipe: Recipe) -> Features:
    """Return the features of `recipe` without using a GPU, since those belong to Ray's workers."""
    return build_features(recipe.model_copy(update={"device": "cpu"}))


def _fill_store(
    store: PairStore, selection: DatasetSelection, questions: Sequence[Question], graph: Graph | None
) -> tuple[dict[str, Any], int]:
    """Return the validation report of `questions`, and the number of pairs that were missing from `store`."""
    from ...features.store.feast_repository import get_repository_path

    splits = get_splits(selection.full)
    fingerprints = [*map(fingerprint_questions, [*splits.values(), selection.selected.train])]
    report_name = compute_fingerprint(_REPORT_REVISION, store.view_name, fingerprints)
    report_path = get_repository_path() / "reports" / f"{report_name}.json"
    keys = [*map(store.get_keys, questions)]
    all_keys = [*chain(*keys)]

    def write_report(new_rows: pa.Table) -> None:
        from ...features.store.validation import raise_on_critical_failure, validate_features

        rows = pa.concat_tables([store.read_all().filter(pc.field("key").isin(all_keys)), new_rows])
        report = validate_features(splits, selection.leaked_ids, rows, graph)
        raise_on_critical_failure(report["checks"])
        sizes = selection.duplicate_group_sizes
        report |= {"near_duplicates": sum(sizes), "near_duplicate_groups": len(sizes)}
        with write_atomically(report_path) as temp_path:
            temp_path.write_text(json.dumps(report))

    retrieved_count = store.retrieve_missing(questions, keys, write_report)
    if not report_path.exists():
        write_report(store.schema.empty_table())
    if get_online_store():
        store.materialize(all_keys)
    return json.loads(report_path.read_text()), retrieved_count
