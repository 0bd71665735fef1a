import json
from pathlib import Path

import pytest

from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.inspection import inspect

CASE_DIRECTORY = Path(__file__).parents[1] / "cases" / "layouts"
CASES = json.loads((CASE_DIRECTORY / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_questions_and_graphs_are_told_apart(name):
    record = inspect(CASE_DIRECTORY / name)
    if triples := CASES[name].get("triples"):
        assert (record["kind"], sorted(record["edges"])) == ("graph", sorted(triples))
    else:
        assert (record["kind"], record["count"]) == ("questions", len(CASES[name]["questions"]))


def test_command_accepts_the_mapping_that_its_error_shows(tmp_path, capsys):
    path = tmp_path / "q.csv"
    path.write_text("Item,Yes,No,Key\nWhy?,x,y,B\n")
    with pytest.raises(SystemExit) as error:
        main(["inspect", str(path)])
    main(["inspect", str(path), str(error.value).split()[-1]])
    assert capsys.readouterr().out.splitlines() == [
        f"{path}: 1 question",
        "  question: item",
        "  choices: yes, no",
        "  answer: key",
        "  Answers: B 1",
        "",
        "question-1: Why?",
        "  A. x",
        "* B. y",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("name", "start", "row"),
    [
        ("q.csv", "question,A,B\n", "Why, é?;x,y\n"),
        ("q.json", "[", '{"question": "Why é?", "options": ["x", "y"]},'),
        ("g.nt", "", "<a:bee> <a:likes> <a:é> .\n"),
    ],
)
def test_only_the_start_of_a_large_file_is_read(tmp_path, monkeypatch, name, start, row, encoding):
    monkeypatch.setattr("mvpqa.pipelines.inspection._MAX_BYTES", 2**20)
    (tmp_path / name).write_bytes((start + row * 100_000).encode(encoding) + b"\xff\x00\xd8")
    record = inspect(tmp_path / name)
    assert (record["count"], record["complete"]) == (5000, False)
