import pytest

from mvpqa.features.data.readers import read_questions
from mvpqa.infra.errors import UserError
from tests.features.data.support import write_table


def read_answers(directory, choices, answers, **options):
    rows = [{"question": "Which?", "choices": choices, "answer": answer} for answer in answers]
    return [q.answer for q in read_questions(write_table(directory / "q.jsonl", rows), **options)]


@pytest.mark.parametrize(
    ("choices", "answers", "expected"),
    [
        (["x", "y", "z"], ["b", "(C)", "A.", None], [1, 2, 0, None]),
        (["red fox", "owl"], ["OWL", " Red\u00a0 Fox "], [1, 0]),
        (["Polish", "polish"], ["polish"], [1]),
        (["owl", "fox", "fox"], ["Fox"], [1]),
        (["x", "y", "z"], [1, 0], [1, 0]),
        (["x", "y", "z"], [1.0, "3"], [0, 2]),
        (["20", "1", "30"], [1, 30.0], [1, 2]),
        (["1", "2", "3"], [1, 3], [0, 2]),
        (["b", "a", "zebra"], ["a", "zebra"], [1, 2]),
        (["true", "false"], [False], [1]),
    ],
)
def test_answer_format_is_inferred_from_all_rows(tmp_path, choices, answers, expected):
    assert read_answers(tmp_path, choices, answers) == expected


@pytest.mark.parametrize(
    ("choices", "answers", "expected_by_format"),
    [
        (["x", "y", "z"], [1, 2], {"zero-based": [1, 2], "one-based": [0, 1]}),
        (["3", "2", "1"], [2, 3], {"text": [1, 0], "one-based": [1, 2]}),
        (["B", "A"], ["A"], {"letter": [0], "text": [1]}),
    ],
)
def test_ambiguous_answers_require_answer_format(tmp_path, choices, answers, expected_by_format):
    with pytest.raises(UserError, match=".*".join(f"answer_format={name}" for name in expected_by_format)):
        read_answers(tmp_path, choices, answers)
    for answer_format, expected in expected_by_format.items():
        assert read_answers(tmp_path, choices, answers, answer_format=answer_format) == expected


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        (["A", "D", "B"], {}, "row 2: the answer 'D' is not a choice's letter, as other answers are"),
        (["owl"], {}, "row 1: the answer 'owl' is not a choice's letter, text or number"),
        ([0, 0, 3], {}, "row 3: the answer '3' is not a choice's number, counted from 0"),
        ([1.5], {}, "row 1: the answer '1.5'"),
        ([0], {"answer_format": "one-based"}, "row 1: .* as answer_format=one-based requires"),
        (["A"], {"answer_format": "letters"}, "answer_format is 'letters'"),
        (["A", " "], {"require_answers": True}, "row 2: it has no answer"),
    ],
)
def test_unresolvable_answer_is_rejected(tmp_path, answers, options, message):
    with pytest.raises(UserError, match=message):
        read_answers(tmp_path, ["x", "y", "z"], answers, **options)
