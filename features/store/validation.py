"""Great Expectations checks of questions and their features, run before anything is stored."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import great_expectations as gx
import pandas as pd
import pyarrow as pa
from great_expectations import expectations as expect
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.metadata_types import FailureSeverity

from ...infra.errors import UserError
from ..data.questions import MAX_CHOICES, MIN_CHOICES, Question
from ..graph.arrays import pc
from ..graph.graph import Graph
from ..retrieval.relation_paths import mark_valid_paths

MIN_COVERAGE = 0.5
_WARNING = FailureSeverity.WARNING
_Splits = Mapping[str, Sequence[Question]]


def validate_features(
    splits: _Splits, leaked_ids: Collection[str], rows: pa.Table, graph: Graph | None
) -> dict[str, Any]:
    """Return the validation report of `splits` and `rows`. A check is `critical` or a `warning`.

    `leaked_ids` holds the ids of the training questions that also occur in dev or test.
    """
    features = _build_feature_frame(rows, graph)
    suites = {
        "questions": (_build_question_frame(splits, leaked_ids), _build_question_expectations()),
        "features": (features, _build_feature_expectations(features, has_graph=bool(graph))),
    }
    checks = run_suites(suites)
    return {"pairs": len(rows), "coverage": float(features["is_covered"].mean()), "checks": checks}


def run_suites(suites: Mapping[str, tuple[pd.DataFrame, list[Any]]]) -> list[dict[str, Any]]:
    """Run `suites`, each a frame whose column `name` identifies its rows and a list of expectations."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    source = context.data_sources.add_pandas("mvpqa")
    checks = []
    for name, (frame, expectations) in suites.items():
        batch = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe(name)
        suite = gx.ExpectationSuite(name, expectations)
        suite_result: Any = batch.get_batch({"dataframe": frame}).validate(suite, result_format="SUMMARY")
        for result in suite_result.to_json_dict()["results"]:
            config = result["expectation_config"]
            counts = result["result"]
            examples = frame["name"].iloc[counts.get("partial_unexpected_index_list", [])].tolist()
            failures = f"{counts.get('unexpected_count', 0):,} of {counts.get('element_count', 0):,} {name}"
            suffix = f", such as {', '.join(examples[:3])}" if name in ("questions", "keywords") else ""
            message = f'the check "{config["description"]}" fails for {failures}{suffix}'
            check = {"check": config["description"], "severity": config["severity"], "suite": name}
            checks.append(
                check | {"examples": examples, "message": "" if result["success"] else message} | result
            )
    return sorted(checks, key=lambda check: (check["suite"], check["check"]))


def expect_true(column: str, description: str, **options: Any) -> Any:
    return expect.ExpectColumnValuesToBeInSet(
        column=column, value_set=[True], description=description, **options
    )


def raise_on_critical_failure(checks: Sequence[Mapping[str, Any]]) -> None:
    for check in checks:
        if not check["success"] and check["severity"] == "critical":
            raise UserError(f"Nothing was stored, because {check['message']}")


def _build_question_frame(splits: _Splits, leaked_ids: Collection[str]) -> pd.DataFrame:
    """Return only scalar columns, because Great Expectations miscalculates the length of a list cell."""
    records = [
        {
            "name": f"{split} {q.id}",
            "choices": len(q.choices),
            "shortest_choice": min(len(choice.strip()) for choice in q.choices),
            "answer_in_range": split == "test" if q.answer is None else 0 <= q.answer < len(q.choices),
            "repeated": split == "train" and q.id in leaked_ids,
        }
        for split, questions in splits.items()
        for q in questions
    ]
    return pd.DataFrame(records)


def _build_question_expectations() -> list[Any]:
    return [
        expect.ExpectColumnValuesToBeUnique(column="name", description="Ids are unique within a split"),
        expect.ExpectColumnValuesToBeBetween(
            column="choices",
            min_value=MIN_CHOICES,
            max_value=MAX_CHOICES,
            description=f"A question has {MIN_CHOICES} to {MAX_CHOICES} choices",
        ),
        expect.ExpectColumnValuesToBeBetween(
            column="shortest_choice", min_value=1, description="No choice is empty"
        ),
        expect_true("answer_in_range", "The answer is one of the choices"),
        expect.ExpectColumnValuesToBeInSet(
            column="repeated",
            value_set=[False],
            description="No training question stands in dev or test too (those that do are not trained on)",
            severity=_WARNING,
        ),
    ]


def _build_feature_frame(rows: pa.Table, graph: Graph | None) -> pd.DataFrame:
    is_complete = pc.and_(pc.not_equal(rows["stem"], ""), pc.not_equal(rows["choice"], "")).fill_null(False)
    columns = {"name": rows["key"], "is_complete": is_complete}
    if graph and "relation_paths" in rows.column_names:
        # A wrong choice need not have a path, so a row is covered if any choice of its question has one.
        connected_stems = rows["stem"].filter(pc.greater(pc.binary_length(rows["relation_paths"]), 0))
        columns["is_covered"] = pc.is_in(rows["stem"], connected_stems.unique())
        columns["has_valid_paths"] = mark_valid_paths(graph, rows["relation_paths"].to_pylist())
    else:
        columns["is_covered"] = pc.not_equal(rows["self_view"], "").fill_null(False)
    return pa.table(columns).to_pandas()


def _build_feature_expectations(features: pd.DataFrame, *, has_graph: bool) -> list[Any]:
    expectations = [
        expect.ExpectTableRowCountToBeBetween(min_value=1, description="There are rows"),
        expect.ExpectColumnValuesToBeUnique(column="name", description="Keys are unique"),
        expect_true("is_complete", "A row has its text"),
    ]
    description = f"The graph has an edge for at least {MIN_COVERAGE:.0%} of the choices"
    if "has_valid_paths" in features:
        expectations.append(expect_true("has_valid_paths", "A path's steps are adjoining edges of the graph"))
        description = f"A path joins at least {MIN_COVERAGE:.0%} of the questions to a choice"
    if has_graph:
        expectations.append(expect_true("is_covered", description, mostly=MIN_COVERAGE, severity=_WARNING))
    return expectations
