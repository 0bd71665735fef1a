import json
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.data.questions import Question
from mvpqa.features.data.readers import parse_request_row, read_questions
from mvpqa.infra.errors import UserError

CASE_DIRECTORY = Path(__file__).parents[2] / "cases" / "layouts"
CASES = json.loads((CASE_DIRECTORY / "expected.json").read_text())


def read_text(directory, name, content, **options):
    text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
    (directory / name).write_text(text)
    return read_questions(directory / name, **options)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "questions" in case])
def test_published_layout_yields_the_expected_questions(name):
    order = sorted if CASES[name].get("choice_order") == "any" else list
    questions = read_questions(CASE_DIRECTORY / name, require_answers=True)
    assert [(q.context, q.question, order(q.choices), q.choices[q.answer]) for q in questions] == [
        (q.get("context", ""), q["question"], order(q["choices"]), q["choices"][q["answer"]])
        for q in CASES[name]["questions"]
    ]


def test_distractor_order_does_not_depend_on_the_answer(tmp_path):
    def read_rotation(choices):
        rows = [
            {"question": f"Item {n}?", "correct_answer": choices[0], "incorrect_answers": choices[1:]}
            for n in range(400)
        ]
        return read_text(tmp_path, "q.jsonl", rows)

    questions = read_rotation(["w", "x", "y", "z"])
    assert [q.choices for q in questions] == [q.choices for q in read_rotation(["z", "y", "w", "x"])]
    counts = Counter(q.answer for q in questions)
    assert all(70 < counts[index] < 130 for index in range(4))


def test_numeric_answer_beside_distractors_is_its_text(tmp_path):
    text = "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2\nHow many?,1,2,\n"
    [question] = read_text(tmp_path, "q.csv", text)
    assert sorted(question.choices) == ["1", "2"]
    assert question.choices[question.answer] == "1"


def test_cop_that_fits_both_bases_is_rejected_and_hidden_cop_is_no_answer(tmp_path):
    header = "question,opa,opb,opc,opd,cop\n"
    with pytest.raises(UserError, match=r"zero-based.*one-based"):
        read_text(tmp_path, "q.csv", header + "Why?,a,b,c,d,1\nHow?,a,b,c,d,3\n")
    assert read_text(tmp_path, "q.csv", header + "Why?,a,b,c,d,-1\n")[0].answer is None


def test_race_article_file_yields_a_question_for_each_list_item(tmp_path):
    article = {"answers": ["B", "A"], "options": [["x", "y"], ["v", "w"]], "questions": ["Who?", "It _ ."]}
    assert read_text(tmp_path, "1.txt", [article | {"article": "A tale.", "id": "high1.txt"}]) == [
        Question("high1.txt-1", "Who?", ("x", "y"), 1, "A tale."),
        Question("high1.txt-2", "It _ .", ("v", "w"), 0, "A tale."),
    ]
    with pytest.raises(UserError, match="lists of the same length"):
        read_text(tmp_path, "1.txt", [article | {"answers": ["B"]}])


def test_wrapped_questions_share_their_passage(tmp_path):
    wrapper = {"passage": "A tale.", "questions": [{"question": "Who?", "options": ["x", "y"]}]}
    assert read_text(tmp_path, "q.json", [wrapper])[0].stem == "A tale. Who?"


@pytest.mark.parametrize(
    "cells",
    [
        {"options": {"A": "2", "B": "1"}, "answer": "1", "answer_idx": "B"},
        {"options": [{"key": "B", "value": "1"}, {"key": "A", "value": "2"}], "answer_idx": "B"},
        {"options": ["(A)2", "(B)1"], "answer": None, "label": ["B"], "other": {"solution": "B"}},
        {"options": ["A)2", "B) 1"], "correct": "B"},
        {"options": ["A. 2", "B. 1"], "answer": "B. 1"},
    ],
)
def test_option_layouts_yield_the_same_question(tmp_path, cells):
    assert read_text(tmp_path, "q.jsonl", [{"question": "Why?"} | cells]) == [
        Question("question-1", "Why?", ("2", "1"), 1)
    ]


def test_initials_are_kept_unless_most_questions_have_prefixes(tmp_path):
    choice_lists = [["A. thaliana", "B. subtilis"], ["oak", "elm"]]
    questions = read_text(tmp_path, "q.jsonl", [{"question": "Which?", "choices": c} for c in choice_lists])
    assert [list(q.choices) for q in questions] == choice_lists
    assert parse_request_row({"question": "Which?", "choices": ["(A)x", "(B)y"]}, "1").choices == ("x", "y")
    assert (
        parse_request_row({"question": "When?", "choices": ["A.D. 5", "B.C. 5"]}, "1").choices[0] == "A.D. 5"
    )


def test_mixed_letters_and_texts_are_read_only_if_unambiguous(tmp_path):
    text = "question,A,B,answer\nWhy?,oak,elm,B\nHow?,oak,elm,oak\n"
    assert [q.answer for q in read_text(tmp_path, "q.csv", text)] == [1, 0]
    with pytest.raises(UserError, match=r"q\.csv, row"):
        read_text(tmp_path, "q.csv", text + "Which vitamin?,B,A,A\n")


def test_headerless_table_may_hold_column_names_and_line_breaks(tmp_path):
    text = '"What is this?\nA) one\nB) two",word,sentence,question,goal,D\nAnd this?,A,B,C,D,A\n'
    questions = read_text(tmp_path, "q.csv", text)
    assert [(q.choices[1], q.answer) for q in questions] == [("sentence", 3), ("B", 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Why?\nA. x\nB. y\nANSWER: A\nHow?\nA. x\nB. y\n", "row 5: this question has no 'ANSWER:'"),
        ("Why?\nA. x\nB. y\nHow?\nA. x\nB. y\nANSWER: A\n", "row 4: 'How\\?' is not the next choice"),
        ("Why?\nA. x\nB. y\nANSWER: C\n", "row 1: the answer 'C'"),
    ],
)
def test_malformed_aiken_text_is_rejected(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_text(tmp_path, "q.txt", text)


def test_kahoot_answers_are_one_based_and_single(tmp_path):
    book = openpyxl.load_workbook(CASE_DIRECTORY / "kahoot-layout.xlsx")
    for row_number in range(9, 13):
        book.active.cell(row_number, 8, 1)
    book.active["G13"] = 20
    book.save(tmp_path / "q.xlsx")
    assert [q.answer for q in read_questions(tmp_path / "q.xlsx")] == [0] * 4
    book.active["H9"] = "1,2"
    book.save(tmp_path / "q.xlsx")
    with pytest.raises(UserError, match=r"row 9: .* exactly one answer"):
        read_questions(tmp_path / "q.xlsx")


@pytest.mark.parametrize("header", ["Item,Yes,No,Key", "question,Yes,No,Key", "question,A,B,Key"])
def test_refusal_lists_the_columns_and_a_mapping_that_works(tmp_path, header):
    text = f"Quiz, part 1\n{header}\nWhy?,x,y,B\n"
    with pytest.raises(UserError, match=r"Its columns are .*'key'") as error:
        read_text(tmp_path, "q.csv", text, require_answers=True)
    columns = str(error.value).rpartition("columns=")[2]
    assert read_text(tmp_path, "q.csv", text, columns=columns) == [
        Question("question-1", "Why?", ("x", "y"), 1)
    ]


def test_mapping_overrides_standard_columns_and_allows_an_unlabelled_test_file(tmp_path):
    header = "question,Full Text,Note,A,B,Yes,No,answer"
    for split in ("train", "dev"):
        (tmp_path / f"{split}.csv").write_text(f"{header},Key\n7,Why?,So.,p,q,x,y,A,B\n")
    (tmp_path / "test.csv").write_text(f"{header}\n7,Why?,So.,p,q,x,y,A\n")
    columns = "question:full_text, context:Note, choices:No+Yes, answer:Key, id:question, head:From"
    dataset = load_dataset(str(tmp_path), columns=columns)
    assert dataset.train == [Question("7", "Why?", ("y", "x"), 1, "So.")]
    assert dataset.test == [Question("7", "Why?", ("y", "x"), None, "So.")]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("context:Nope", "names 'nope' as the context, but its columns"),
        ("stem:A", "The roles are"),
        ("id", "ROLE"),
    ],
)
def test_invalid_mapping_is_rejected(tmp_path, columns, message):
    with pytest.raises(UserError, match=message):
        read_text(tmp_path, "q.csv", "question,A,B\nWhy?,x,y\n", columns=columns)
