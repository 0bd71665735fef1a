from pathlib import Path

import pytest

from mvpqa.features.data.questions import Question
from mvpqa.features.retrieval.retriever import Retriever
from mvpqa.pipelines.experiments.results import predict_by_rule
from mvpqa.pipelines.study import study
from tests.features.graphs import build_graph


def test_column_pools_data_sets_or_selects_a_slice(custom_data):
    Path("study.yaml").write_text(
        "title: Pooled\nsettings: {recipe: sample, graph: custom/graph.csv}\nrows: {}\ncolumns:\n"
        "  one: {}\n  both: {data: [sample, custom/test.jsonl]}\n  other: {data: custom/test.jsonl}\n"
        "  part: {slice: Conjunction}\n  rest: {slice: Riddles}\n"
    )
    cells = {
        cell["column"]: cell
        for cell in study("study.yaml", rows="rule", seeds=1)["cells"]
        if cell["row"] == "rule"
    }
    assert 86 * cells["both"]["accuracy"] == pytest.approx(
        80 * cells["one"]["accuracy"] + 6 * cells["other"]["accuracy"]
    )
    (low, high) = cells["one"]["interval"]
    (part_low, part_high) = cells["part"]["interval"]
    assert part_high - part_low > 1.5 * (high - low)
    assert "none of: Negation" in cells["rest"]["error"]


def test_rule_prefers_a_connected_choice_that_is_no_neighbours_answer():
    graph = build_graph("fish|AtLocation|river", "fish|AtLocation|lake")
    retriever = Retriever.build(graph, [Question("t", "Where do fish swim?", ("River", "sky"), 0)])
    choice_sets = [("sky", "river", "lake"), ("sky", "river"), ("sky", "moon")]
    assert predict_by_rule(
        retriever, [Question("q", "Where is a fish?", choices) for choices in choice_sets], 3
    ) == [2, 1, 0]
