"""Runs a study inside a parent MLflow run."""

from collections.abc import Mapping
from typing import Any

import mlflow

from ...infra.errors import UserError
from ...infra.tracking import start_run
from ..config.study_grid import RULE_ROW, StudyGrid
from ..records import Studied
from .executor import JobExecutor
from .plot import plot_study
from .results import collect_run_results, evaluate_rule
from .runs import StudyRuns
from .table import build_cell_records, format_table


def run_study(grid: StudyGrid, arguments: Mapping[str, Any]) -> Studied:
    """Train the selected cells of `grid` that have no run, and log its table. `arguments` are the user's."""
    params = {f"study.{key}": value for key, value in arguments.items()}
    with start_run(f"study {grid.name}", params, {}) as run_id, JobExecutor() as executor:
        runs = StudyRuns(run_id, executor)
        cells = [cell for cell in grid.cells if cell.is_selected and cell.row != RULE_ROW]
        runs.train_missing([recipe for cell in cells for recipe in cell.recipes])
        runs.score_test([recipe for cell in cells if cell.split == "test" for recipe in cell.recipes])
        results = [
            evaluate_rule(c) if c.row == RULE_ROW else collect_run_results(c, runs) for c in grid.cells
        ]
        records = build_cell_records(results)
        table = format_table(grid, records)
        mlflow.log_text(table, "table.md")
        mlflow.log_dict({"cells": records}, "cells.json")
        mlflow.log_figure(plot_study(grid, results), "study.png")
        attempted = [result for result in results if result.cell in cells]
        if attempted and not any(result.outcomes for result in attempted):
            raise UserError(f"Every cell failed. The first error: {attempted[0].error}")
    return Studied(run_id=run_id, table=table, cells=records)
