import pytest

from mvpqa.features.data.readers import read_questions, read_unlabelled_questions
from mvpqa.infra.errors import UserError
from tests.features.data.support import CASE_DIRECTORY, make_labelled_choices, read_csv, write_table


def test_ten_or_more_numbered_columns_keep_their_order(tmp_path):
    row = {"question": "Which?"} | {f"Choice {n}": f"c{n}" for n in range(12, 0, -1)}
    assert read_questions(write_table(tmp_path / "q.csv", [row]))[0].choices == tuple(
        f"c{n}" for n in range(1, 13)
    )


@pytest.mark.parametrize(
    ("name", "first_stem", "answers"),
    [
        ("premise-label.jsonl", "The pavement was wet. cause", [0, 1, 1, 0]),
        (
            "label-column.csv",
            "The ferry leaves at noon and returns at dusk. When does it leave?",
            [1, 0, 3, 2],
        ),
        ("correct-option-column.csv", "Which tool drives a nail?", [1, 0, 3, 2]),
    ],
)
def test_answer_column_synonyms_are_recognized(name, first_stem, answers):
    questions = read_questions(CASE_DIRECTORY / name, require_answers=True)
    assert questions[0].stem == first_stem
    assert [q.answer for q in questions] == answers


def test_context_columns_are_joined_and_ignored_columns_are_logged_once(tmp_path, capsys):
    header = "Premise,Reading Passage,explanation,support,fact1,question,A,B,answer,label\n"
    questions = read_csv(tmp_path, header + "Second.,First.,e,s,f,Why?,x,y,B,physics\n" * 3)
    assert [(q.context, q.answer) for q in questions] == [("First. Second.", 1)] * 3
    assert capsys.readouterr().err == (
        f"Warning: {tmp_path / 'q.csv'}: ignoring the columns 'explanation', 'support', 'fact1', 'label'\n"
    )


def test_benchmark_metadata_is_not_logged_as_ignored(tmp_path, capsys):
    stem = {"stem": "Why?", "choices": make_labelled_choices("ABC"), "question_concept": "x"}
    rows = [
        {"question": stem, "fact1": "f", "humanScore": "1", "clarity": "2", "turkIdAnonymized": "t"},
        {"ind": 1, "activity_label": "Baking", "ctx": "He", "ctx_a": "", "endings": ["x", "y"], "split": ""},
        {"question": stem | {"hint": "h"}, "answerKey": "A", "topic": "t"},
    ]
    assert [q.context for q in read_questions(write_table(tmp_path / "q.jsonl", rows))] == ["", "Baking", ""]
    assert capsys.readouterr().err.endswith("q.jsonl: ignoring the columns 'topic', 'question.hint'\n")


@pytest.mark.parametrize(
    ("columns", "ignored"), [("A,B,n", "n"), ("choice1,choice2,c", "c"), ("Option A,Option B,x", "x")]
)
def test_one_letter_column_outside_the_series_is_ignored(tmp_path, capsys, columns, ignored):
    assert read_csv(tmp_path, f"question,{columns}\nWhy?,x,y,12")[0].choices == ("x", "y")
    assert f"ignoring the column {ignored!r}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "choices", "answer"),
    [
        ("question,A,B,C,answer\nWhy?,x,y,,B", "xy", 1),
        ("question,answer,A,B,C\nWhy?,B,x,y", "xy", 1),
        ("question,A,B,C,D\nWhy?,x,y,z", "xyz", None),
        ("question,A,B,C,answer\nWhy?,x,y,z", "xyz", None),
        ("question,A,B,C,answer\nWhy?,x,y", "xy", None),
        ("id,question,A,B,answer\n7,Why?,x,y", "xy", None),
        ("question,A,B,C,D,notes\nWhy?,x,y,z,", "xyz", None),
        ("question,A,B,C,answer,notes\nWhy?,x,y,z,C", "xyz", 2),
    ],
)
def test_unambiguous_short_row_is_read(tmp_path, text, choices, answer):
    assert [(q.choices, q.answer) for q in read_csv(tmp_path, text)] == [(tuple(choices), answer)]


@pytest.mark.parametrize(
    "text",
    [
        "question,A,B,C,answer\nWhy?,no,yes,Yes",
        "question,A,B,C,D,answer\nWhy?,no,yes,2",
        "question,A,B,C,answer,notes\nWhy?,no,yes,B,see page 4",
        "question,A,B,C,topic\nWhy?,no,yes,physics",
        "question,A,B,C,topic,answer\nWhy?,no,yes,physics,B",
        "context,question,A,B,answer\nWhy?,no,yes,B",
    ],
)
def test_short_row_whose_cells_may_have_shifted_is_rejected(tmp_path, text):
    with pytest.raises(UserError, match=r"row 2: it has \d cells for \d columns"):
        read_csv(tmp_path, text, read_unlabelled_questions)
