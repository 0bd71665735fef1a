import pytest

from mvpqa.features.data.readers import read_unlabelled_questions
from mvpqa.pipelines.inference.prediction_table import format_table, is_table_for
from tests.pipelines.support import LEGACY_OUTPUTS


@pytest.mark.parametrize("is_legacy", [True, False])
def test_table_is_recognised_unless_a_cell_or_row_differs(is_legacy):
    questions = read_unlabelled_questions(LEGACY_OUTPUTS / "questions.jsonl")
    content = (LEGACY_OUTPUTS / "predictions.csv").read_bytes()
    if not is_legacy:
        paths = [{"weight": 1.5, "edges": [["=a", "r", "b"]]}]
        record = {
            "answer": 0,
            "abstained": False,
            "unanswerable_probability": 0.1,
            "fallback": None,
            "evidence": [paths],
        }
        content = format_table(
            questions, [record | {"probabilities": [1.0] + [0.0] * (len(q.choices) - 1)} for q in questions]
        )
        assert b",False,0.1,,'=a r b (weight 1.50),x" in content
    assert is_table_for(content, questions)
    lines = content.splitlines(keepends=True)
    edits = [b"".join(lines[:-1]), content + lines[-1], b"".join([lines[0], *lines[:0:-1]]), b"\xff"]
    for line_index, line in enumerate(lines):
        cells = line.rstrip().split(b",")
        for cell_index in range(len(cells) + 1):
            for replacement in {b"A", b"B", b"0.25", b"checked"} - {*cells[cell_index : cell_index + 1]}:
                edited_line = (
                    b",".join([*cells[:cell_index], replacement, *cells[cell_index + 1 :]]) + b"\r\n"
                )
                edits.append(b"".join([*lines[:line_index], edited_line, *lines[line_index + 1 :]]))
    assert [edit for edit in edits if is_table_for(edit, questions)] == []
