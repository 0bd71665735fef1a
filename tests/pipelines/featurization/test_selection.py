import json
from pathlib import Path

import mlflow
import pytest

from mvpqa.infra.errors import UserError
from mvpqa.pipelines.features import features
from tests.pipelines.support import append_question, build_sample_features


def test_retrieval_pool_is_the_selected_training_subset():
    small = build_sample_features(train_size=10)
    large = build_sample_features(train_size=40)
    reseeded = build_sample_features(train_size=10, seed=1)
    assert sorted(q.stem for q in small.dataset.train) == [stem for stem, _ in small.retriever.pool]
    assert set(small.dataset.train) < set(large.dataset.train)
    assert set(small.dataset.train) != set(reseeded.dataset.train)
    with pytest.raises(UserError, match="only 260 training questions"):
        build_sample_features(train_size=261)


def test_dev_question_in_the_training_set_is_reported_and_excluded(custom_data):
    dev_row = json.loads(Path("custom/dev.jsonl").read_text().splitlines()[0])
    overrides = {"id": "leak", "question": dev_row["question"].upper(), "choices": dev_row["choices"][::-1]}
    append_question("custom/train.jsonl", **dev_row | overrides)
    stored_features = build_sample_features(**custom_data)
    assert len(stored_features.dataset.train) == len(stored_features.retriever.pool) == 260
    report = mlflow.artifacts.load_dict(f"runs:/{features(**custom_data)['run_id']}/validation.json")
    assert [check["examples"] for check in report["checks"] if not check["success"]] == [["train leak"]]


def test_near_duplicates_are_counted_and_only_they_are_excluded(capsys):
    Path("sums").mkdir()
    header = "question,A,B,answer\n"
    Path("sums/train.csv").write_text(
        f"{header}Is 7 > 3?,yes,no,A\nIs 2 > 9?,yes,no,B\n12. Is 2 < 9?,no,yes,B\n"
    )
    Path("sums/dev.csv").write_text(f"{header}Is 7 < 3?,yes,no,B\nIs 2 < 9?,yes,no,A\n")
    assert {q.question for q in build_sample_features(data="sums", graph="none").dataset.train} == {
        "Is 7 > 3?",
        "Is 2 > 9?",
    }
    assert "2 questions are near-duplicates, in 1 groups" in capsys.readouterr().err
    assert features(data="sums", graph="none")["near_duplicates"] == 2
