import datetime
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvpqa.features.data.questions import Question
from mvpqa.features.data.readers import parse_request_row, read_questions, read_unlabelled_questions
from mvpqa.infra.errors import UserError
from tests.features.data.support import CASE_DIRECTORY, make_labelled_choices, write_table

choice_lists = st.lists(
    st.sampled_from(["None", "NA", "007", "1/2", "1.50", "café", 'a "b", c', "it's", "hidden"]),
    min_size=2,
    max_size=4,
    unique=True,
)


@given(
    examples=st.lists(st.tuples(choice_lists, st.integers(0, 3)), min_size=1, max_size=4),
    suffix=st.sampled_from([".csv", ".tsv", ".xlsx", ".jsonl", ".parquet"]),
    columns=st.sampled_from(
        ["A B C D", "choice1 choice2 choice3 choice4", "Option_0 Option_1 Option_2 Option_3"]
    )
    | st.sampled_from([json.dumps, repr]),
    answer_format=st.sampled_from(["letter", "text", "zero-based", "one-based"]),
)
def test_all_file_formats_and_layouts_yield_the_same_questions(
    tmp_path_factory, examples, suffix, columns, answer_format
):
    expected = []
    rows = []
    for number, (choices, index) in enumerate(examples):
        index %= len(choices)
        expected.append(Question(f"00{number}", "Which, if any?", tuple(choices), index, "Zoë asks."))
        if callable(columns):
            cells = {"choices": columns(choices)}
        else:
            cells = dict(zip(columns.split(), [*choices, None, None], strict=False))
        answer_by_format = {"letter": "abcd"[index], "text": choices[index].upper(), "zero-based": index}
        answer = answer_by_format.get(answer_format, index + 1)
        rows.append({"ID": f"00{number}", "Context": "Zoë asks.", "Question": "Which, if any?", **cells})
        rows[-1]["Answer"] = answer
    path = write_table(tmp_path_factory.mktemp("table") / f"q{suffix}", rows)
    assert read_questions(path, answer_format=answer_format) == expected


@pytest.mark.parametrize(
    ("row", "answer"),
    [
        ({"question": {"stem": "Why?", "choices": make_labelled_choices("ABC")}, "answerKey": "B"}, 1),
        ({"question": {"stem": "Why?", "choices": make_labelled_choices("123")}, "answerKey": "2"}, 1),
        (
            {"question": {"stem": "Why?", "choices": make_labelled_choices("ABC")}, "answerKey": "hidden"},
            None,
        ),
        (
            {"question": {"stem": "Why?", "choices": make_labelled_choices("ABC"), "question_concept": "x"}},
            None,
        ),
        ({"question": "Why?", "choices": {"text": list("210"), "label": list("ABC")}, "answerKey": "C"}, 2),
        (
            {
                "question_stem": "Why?",
                "choices": {"text": list("210"), "label": list("ABC")},
                "answerKey": "",
            },
            None,
        ),
        ({"question": "Why?", "answerA": "2", "answerB": "1", "answerC": "0", "label": "1"}, 0),
        ({"ctx": "Why?", "endings": list("210"), "label": 2}, 2),
        ({"ctx": "Why?", "endings": list("210"), "label": "0"}, 0),
        ({"ctx": "Why?", "endings": list("210"), "label": ""}, None),
        ({"ctx": "Why?", "endings": list("210"), "label": -1}, None),
    ],
)
@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_benchmark_layout_determines_the_answer_format(tmp_path, row, answer, suffix):
    path = write_table(tmp_path / f"q{suffix}", [row | {"fact1": "never read"}])
    assert read_questions(path) == [Question("question-1", "Why?", ("2", "1", "0"), answer)]


def test_answers_are_read_from_a_sibling_label_file(tmp_path):
    path = write_table(
        tmp_path / "dev.jsonl", [{"goal": "Dry a cup", "sol1": "soak it", "sol2": "wipe it"}] * 2
    )
    with pytest.raises(UserError, match=r"row 1: it has no answer.*dev-labels\.lst"):
        read_questions(path, require_answers=True)
    labels_path = tmp_path / "dev-labels.lst"
    labels_path.write_text("1\n1\n")
    assert read_questions(path) == [
        Question(f"question-{n}", "Dry a cup", ("soak it", "wipe it"), 1) for n in (1, 2)
    ]
    for text, message in [("1\n", " has 1 answers for 2 questions"), ("1\n2\n", ", row 2: the answer '2'")]:
        labels_path.write_text(text)
        with pytest.raises(UserError, match=f"dev-labels.lst{message}"):
            read_questions(path)


def test_gold_fact_is_read_only_when_enabled(tmp_path):
    row = {"question": {"stem": "Why?", "choices": make_labelled_choices("ABC")}, "fact1": "Ice melts"}
    assert read_questions(write_table(tmp_path / "q.jsonl", [row]), gold_fact=True)[0].context == "Ice melts"
    with pytest.raises(UserError, match="row 2: it has no 'fact1'"):
        read_questions(
            write_table(tmp_path / "q.jsonl", [row, {"question": row["question"]}]), gold_fact=True
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,question,A,B\n7,Why?,x,y\n\n7,How?,x,y", ", row 4: the id '7' is also that of row 2"),
        ("question,A,B,C\nWhy?,x,,z", ", row 2: choice 2 is empty"),
        ("question,A,B\nWhy?,x,", ", row 2: a question needs 2 to 26 choices"),
        ("question,A,B\n,x,y", ", row 2: the question is empty"),
        ("question,A,B,D\nWhy?,x,y,z", r", row 2: the choices' columns \(a, b, d\)"),
        ("question,A,B,choice1\nWhy?,x,y,z", ", row 2: the choices' columns"),
        ("question,answers\nWhy?,x", ", row 2: it has no choices"),
        ("question,choices\nWhy?,x or y", ", row 2: 'choices' must be a list"),
        (f"question,A,B\n{'x' * 20_001},x,y", ", row 2: the question has 20,001 characters"),
        ("question,A,B\n", " holds no questions"),
    ],
    ids=lambda value: value[:40],
)
def test_errors_name_the_file_row_and_cause(tmp_path, text, message):
    (tmp_path / "q.csv").write_text(text)
    with pytest.raises(UserError, match=f"q.csv{message}"):
        read_questions(tmp_path / "q.csv")


def test_choice_converted_to_a_date_is_rejected(tmp_path):
    path = write_table(
        tmp_path / "q.xlsx", [{"question": "Half?", "A": datetime.date(2024, 1, 2), "B": "1/3"}]
    )
    book = openpyxl.load_workbook(path)
    book.active["B2"].number_format = "d-mmm"  # What Excel applies when 1/2 is typed.
    book.save(path)
    with pytest.raises(UserError, match="row 2: the choice in column 'a' is stored as a date"):
        read_questions(path)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "A", "[1", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["stem", "choices", "text", "label", "A"]), inner)
    ),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(["id", "question", "choices", "answer", "answerKey"]), json_values))
def test_arbitrary_row_is_parsed_or_rejected_with_its_row_number(tmp_path_factory, overrides):
    path = write_table(
        tmp_path_factory.mktemp("row") / "q.jsonl", [{"question": "Why?", "choices": [5, 6]} | overrides]
    )
    try:
        [question] = read_questions(path)
    except UserError as error:
        assert "q.jsonl, row 1: " in str(error)
    else:
        assert "".join([question.id, question.stem, *question.choices]).encode()


@pytest.mark.parametrize("null_value", [None, float("nan"), np.float32("nan")])
def test_request_row_accepts_numpy_values_and_nulls(null_value):
    row = {"question": " Why? ", "choices": np.array(["x", "None"]), "id": null_value, "context": null_value}
    assert parse_request_row(row | {"answer": "ignored"}, "0") == Question("0", "Why?", ("x", "None"))
    assert parse_request_row(row | {"id": np.int64(7), "context": "So."}, "0") == Question(
        "7", "Why?", ("x", "None"), context="So."
    )
    with pytest.raises(UserError, match="choice 2 is empty"):
        parse_request_row(row | {"choices": ["x", null_value]}, "0")


@pytest.mark.slow
def test_official_piqa_answers_match_the_label_file(public_data):
    questions = read_questions(public_data / "formats" / "piqa-dev.jsonl", require_answers=True)
    assert len(questions) == 200
    labels = (public_data / "formats" / "piqa-dev-labels.lst").read_text().split()
    assert [q.answer for q in questions] == [int(label) for label in labels]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("passage.csv", [("Tom keeps bees. What does Tom own?", ("hive", "river"), 0)]),
        (
            "merged-context.xlsx",
            [
                ("Tom keeps bees. Ann keeps fish. What does Tom own?", ("hive", "river"), 0),
                ("Tom keeps bees. Ann keeps fish. What does Ann own?", ("hive", "river"), 1),
            ],
        ),
        (
            "formats.xlsx",
            [
                ("What percent is half?", ("50%", "5%"), 0),
                ("Which fraction is a third?", ("1/3", "1/4"), 0),
                ("Price?", ("$1.50", "$1,000.00"), 0),
            ],
        ),
        ("list-thousands.csv", [("How many metres are in 2 km?", ("1,000", "2,000"), 1)]),
        (
            "joined-bom.csv",
            [
                ("Where do bees live?", ("hive", "river"), None),
                ("Where do fish live?", ("hive", "river"), None),
            ],
        ),
        ("enc-cp1250.csv", [("Who lived in Łódź?", ("Wałęsa", "Dvořák"), 0)]),
        ("enc-cp1251.csv", [("Где живут пчёлы?", ("улей", "река"), 0)]),
        ("enc-gbk.csv", [("蜜蜂住在哪里?", ("蜂巢", "河流"), 0)]),
    ],
)
def test_case_file_yields_the_expected_questions(name, expected):
    assert [(q.stem, q.choices, q.answer) for q in read_questions(CASE_DIRECTORY / name)] == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("error-cell.xlsx", r"row 3: the choice in column 'c' is a formula \(D3: =1\+1\) that was never"),
        ("short-row.csv", "row 2: it has 4 cells for 5 columns, so 'B' may be a choice"),
    ],
)
def test_ambiguous_case_file_is_rejected(name, message):
    with pytest.raises(UserError, match=message):
        read_unlabelled_questions(CASE_DIRECTORY / name)


def test_mixed_encodings_are_reported_with_the_garbled_text(capsys):
    read_questions(CASE_DIRECTORY / "mixed-encoding.csv")
    message = capsys.readouterr().err
    assert "read as cp1252" in message
    assert "cafÃ©" in message


def test_request_row_keeps_its_id_and_context():
    row = {"question": "Why?", "choices": ["x", "y"], "Context": "So.", "context": float("nan")}
    assert parse_request_row(row, "0").context == "So."
    assert parse_request_row(row | {"id": 1234567890123456789}, "0").id == "1234567890123456789"
    assert parse_request_row(row | {"id": 7.0}, "0").id == "7"
    with pytest.raises(UserError, match="may have lost digits"):
        parse_request_row(row | {"id": float(1234567890123456789)}, "0")


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (7, "000", "007"),
        (7, '"Q"0', "Q7"),
        (1234567, "#,##0", "1234567"),
        (123456789012, "0.0E+00", "123456789012"),
    ],
)
def test_workbook_id_keeps_its_digits(tmp_path, value, number_format, expected):
    path = write_table(
        tmp_path / "q.xlsx", [{"id": value, "question": "Why?", "A": "x", "B": "y", "notes": "=1+1"}]
    )
    book = openpyxl.load_workbook(path)
    book.active["A2"].number_format = number_format
    book.save(path)
    assert read_questions(path)[0].id == expected
