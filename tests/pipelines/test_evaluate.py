from pathlib import Path

import pytest

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.evaluate import evaluate
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.train import train
from tests.pipelines.support import (
    assert_same_scores,
    load_logged_probabilities,
    load_logged_records,
    parse_json_lines,
)


def test_evaluate_reproduces_the_training_metrics(trained_model, capsys):
    main(["evaluate", trained_model["model_uri"], "--json"])
    [result] = parse_json_lines(capsys.readouterr().out)
    assert result["accuracy"] == trained_model["dev_accuracy"]
    assert result["interval"] == trained_model["dev_interval"]
    expected = load_logged_probabilities(trained_model["run_id"])
    assert_same_scores(load_logged_probabilities(result["run_id"], "predictions.jsonl"), expected)


def test_duplicate_of_the_correct_choice_counts_as_correct(trained_model):
    Path("repeated.csv").write_text("question,A,B,answer\nWhere do fish live?,river,river,B\n")
    assert evaluate(trained_model["model_uri"], data="repeated.csv")["accuracy"] == 1


def test_evaluate_accepts_another_split_or_file(trained_model, capsys):
    assert evaluate(trained_model["model_uri"], split="test")["questions"] == 40
    assert evaluate(trained_model["model_uri"], data=SAMPLE_DIRECTORY / "train.jsonl")["questions"] == 260
    assert "44 of these questions are training questions" in capsys.readouterr().err
    Path("numbers.csv").write_text("question,A,B,C,answer\nHow many?,2,1,3,1\n")
    with pytest.raises(UserError, match="answer_format"):
        evaluate(trained_model["model_uri"], data="numbers.csv")
    assert len(predict(trained_model["model_uri"], "numbers.csv")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("data", ["obqa-book", "obqa-oracle"])
def test_openbookqa_facts_reach_the_model_and_the_oracle_is_flagged(
    public_data, monkeypatch, tiny_settings, data
):
    monkeypatch.setenv("MVP_MIRROR", str(public_data / "mirror"))
    result = train(**tiny_settings | {"epochs": 0}, data=data, graph="none")
    evaluated = evaluate(result["model_uri"])
    is_oracle = data == "obqa-oracle"
    assert evaluated["accuracy"] == result["dev_accuracy"]
    assert result["oracle"] == ("ORACLE" in evaluated["summary"]) == is_oracle
    record = load_logged_records(result["run_id"])[0]
    fact = "deep sea animals live deep in the ocean"
    assert (fact in record["context"], fact in record["knowledge"][0]["facts"]) == (is_oracle, not is_oracle)
