import pytest

from mvpqa.features.data.leaderboards import LEADERBOARDS
from mvpqa.features.data.questions import Question
from mvpqa.infra.errors import UserError


def make_questions(choice_count, ids=("8-343", "x,1")):
    return [Question(id_, "Which?", tuple("vwxyz"[:choice_count])) for id_ in ids]


@pytest.mark.parametrize(
    ("name", "choice_count", "expected"),
    [
        ("obqa", 4, '8-343,D\n"x,1",A\n'),
        ("csqa", 5, '8-343,E\n"x,1",A\n'),
        ("siqa", 3, "3\n1\n"),
        ("piqa", 2, "1\n0\n"),
        ("hellaswag", 4, "3\n0\n"),
        ("riddlesense", 5, '{"id": "8-343", "answerKey": "E"}\n{"id": "x,1", "answerKey": "A"}\n'),
    ],
)
def test_submission_matches_the_leaderboard_format(name, choice_count, expected):
    leaderboard = LEADERBOARDS[name]
    questions = make_questions(choice_count)
    leaderboard.check_questions(questions)
    assert leaderboard.format_submission(questions, [choice_count - 1, 0]) == expected
    leaderboard.check_submission(expected, questions)
    with pytest.raises(UserError, match="1 lines for 2 questions"):
        leaderboard.check_submission(expected.splitlines()[0], questions)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("obqa", "b,A\na,A\n"),
        ("obqa", "a,E\nb,A\n"),
        ("obqa", "a,\nb,A\n"),
        ("siqa", "0\n1\n"),
        ("siqa", "12\n1\n"),
    ],
)
def test_wrong_order_or_label_is_rejected(name, text):
    with pytest.raises(UserError, match="Line 1"):
        LEADERBOARDS[name].check_submission(text, make_questions(4, "ab"))


def test_wrong_choice_count_or_missing_id_is_rejected():
    with pytest.raises(UserError, match="has 4 choices, and this leaderboard's have 5"):
        LEADERBOARDS["csqa"].check_questions(make_questions(4))
    with pytest.raises(UserError, match="Question 1 has no id"):
        LEADERBOARDS["obqa"].check_questions(make_questions(4, ["question-1"]))
