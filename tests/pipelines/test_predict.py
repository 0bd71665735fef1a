import json
from pathlib import Path

import pandas as pd
import pytest

from mvpqa.features.data.datasets import load_dataset
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.predict import ask, predict
from tests.pipelines.support import (
    DEV_PATH,
    assert_same_scores,
    load_logged_probabilities,
    parse_json_lines,
    run_mvp,
)


@pytest.mark.slow
def test_predict_reproduces_the_training_probabilities_in_a_new_process(trained_model):
    process = run_mvp("predict", trained_model["model_uri"], DEV_PATH, "--json", check=True)
    records = parse_json_lines(process.stdout)
    assert [record["id"] for record in records] == [question.id for question in load_dataset("sample").dev]
    expected = load_logged_probabilities(trained_model["run_id"])
    assert_same_scores([record["probabilities"] for record in records], expected)


def test_ask_reproduces_the_training_probabilities_of_a_question_with_context(trained_model, capsys):
    questions = load_dataset("sample").dev
    index = next(index for index, question in enumerate(questions) if question.context)
    question = questions[index]
    arguments = [question.question, *question.choices, "--context", question.context, "--json"]
    main(["ask", trained_model["model_uri"], *arguments])
    expected = load_logged_probabilities(trained_model["run_id"])[index]
    assert_same_scores([json.loads(capsys.readouterr().out)["probabilities"]], [expected])


def test_prediction_reports_truncation_and_indistinguishable_choices(trained_model, capsys):
    uri = trained_model["model_uri"]
    lossless = ask(uri, "Which is wet?", ["gills", "hooves"])
    assert (lossless["truncated"], lossless["indistinguishable_choices"]) == ([], [])
    lossy = ask(uri, "Which is wet?", ["☔", "gills", "☀"], context="water " * 600)
    assert ("stem" in lossy["truncated"], lossy["indistinguishable_choices"]) == (True, [[0, 2]])
    main(["ask", uri, "Which is wet?", "☔", "☀"])
    assert "cannot tell A from B" in capsys.readouterr().out


def test_csv_output_escapes_formulas_and_does_not_overwrite_the_input(trained_model, capsys):
    content = 'id,question,A,B,C\n=1+1,"@é, ""so""?",-2,+3,\nb,Why?,None,007,1/2\n'
    Path("asked.csv").write_text(content)
    first, second = predict(trained_model["model_uri"], "asked.csv", out="out.csv")
    written = Path("out.csv").read_bytes()
    main(["predict", trained_model["model_uri"], "asked.csv", "--out", "out.csv"])
    assert (capsys.readouterr().out.splitlines()[-1], Path("out.csv").read_bytes()) == ("out.csv", written)
    rows = pd.read_csv("out.csv", dtype=str, keep_default_na=False, encoding="utf-8-sig")
    assert rows.iloc[0, :4].tolist() == ["'=1+1", '\'@é, "so"?', "AB"[first["answer"]], f"'{first['text']}"]
    assert (rows["text"][1], rows["probability_C"][0]) == (second["text"], "")
    assert [*map(float, rows.iloc[1, 5:8])] == pytest.approx(second["probabilities"], abs=1e-6)
    with pytest.raises(UserError, match="not overwritten"):
        predict(trained_model["model_uri"], "asked.csv", out="asked.csv")
    assert Path("asked.csv").read_text() == content
