import numpy as np
import pyarrow as pa
import pytest

from mvpqa.features.data.questions import Question
from mvpqa.features.retrieval.relation_paths import PATH_RECORD
from mvpqa.features.store.validation import validate_features
from tests.features.graphs import build_graph

GRAPH = build_graph("ant|Eats|bee", "bee|Eats|cat", "dog|Eats|elk")
ROWS = pa.table(
    {"key": ["k1", "k2"], "stem": ["stem"] * 2, "choice": ["x", "y"], "self_view": ["a\tR\tb", ""]}
)


def build_question(question_id="q2", **overrides):
    question = Question(question_id, "Why?", ("x", "y"), 0)
    for name, value in overrides.items():
        object.__setattr__(question, name, value)  # Bypasses the constructor's validation.
    return question


def get_failures(second_question=None, leaked_ids=(), rows=ROWS):
    splits = {
        "train": [build_question("q1"), second_question or build_question()],
        "dev": [build_question("q1")],
        "test": [build_question(answer=None)],
    }
    checks = validate_features(splits, leaked_ids, rows, GRAPH)["checks"]
    return [
        (check["check"], check["severity"], check["examples"]) for check in checks if not check["success"]
    ]


def test_clean_data_passes():
    assert get_failures() == []


@pytest.mark.parametrize(
    ("overrides", "check"),
    [
        ({"answer": 2}, "The answer is one of the choices"),
        ({"answer": None}, "The answer is one of the choices"),
        ({"choices": ("x", " ")}, "No choice is empty"),
        ({"choices": ("x",)}, "A question has 2 to 26 choices"),
    ],
)
def test_invalid_question_is_critical_and_listed_in_examples(overrides, check):
    assert get_failures(build_question(**overrides)) == [(check, "critical", ["train q2"])]


def test_duplicate_ids_and_keys_are_critical():
    failures = get_failures(build_question("q1"), rows=pa.concat_tables([ROWS, ROWS]))
    expected = [("Keys are unique", "critical"), ("Ids are unique within a split", "critical")]
    assert [failure[:2] for failure in failures] == expected


def test_low_coverage_and_overlap_are_warnings():
    coverage, overlap = get_failures(leaked_ids={"q1"}, rows=ROWS.slice(1))
    assert coverage[:2] == ("The graph has an edge for at least 50% of the choices", "warning")
    assert overlap[1:] == ("warning", ["train q1"])


def add_paths(steps, walk_count=1):
    records = np.zeros(1, PATH_RECORD)
    records["steps"] = steps
    records["walk_count"] = walk_count
    return ROWS.append_column("relation_paths", [[b"", records.tobytes()]])


@pytest.mark.parametrize("steps", [(0, -1, -1), (0, 2, -1), (3, 1, -1)])
def test_one_valid_path_covers_its_question(steps):
    assert get_failures(rows=add_paths(steps)) == []


@pytest.mark.parametrize(
    "rows",
    [
        *map(add_paths, [(0, 4, -1), (0, 3, -1), (6, -1, -1), (-1, -1, -1), (0, -1, 2)]),
        add_paths((0, -1, -1), walk_count=0),
        ROWS.append_column("relation_paths", [[b"", b"cut"]]),
    ],
)
def test_path_that_is_no_walk_is_critical(rows):
    assert get_failures(rows=rows) == [
        ("A path's steps are adjoining edges of the graph", "critical", ["k2"])
    ]


def test_coverage_counts_paths_and_not_the_self_view():
    [failure] = get_failures(rows=ROWS.append_column("relation_paths", [[b"", b""]]))
    assert failure[:2] == ("A path joins at least 50% of the questions to a choice", "warning")
