import pytest

from mvpqa.pipelines.config.study_grid import BASELINE_ROW, StudyCell
from mvpqa.pipelines.experiments.table import CellResult, build_cell_records


def test_gain_is_over_the_baseline_of_the_same_column_on_shared_seeds():
    def build_result(row, column, correct_counts):
        cell = StudyCell(row, column, "dev", "all", [], None, True)
        outcomes = {seed: [index < count for index in range(10)] for seed, count in enumerate(correct_counts)}
        return CellResult(cell, outcomes)

    results = [
        build_result("model", "first", [8, 6, 0]),
        build_result(BASELINE_ROW, "first", [3, 5]),
        build_result("model", "second", [2]),
        build_result(BASELINE_ROW, "second", [9]),
    ]
    records = build_cell_records(results)
    assert [record["gain"] for record in records] == pytest.approx([0.3, None, -0.7, None])
    low, high = records[0]["gain_interval"]
    assert low < 0.3 < high
