import shutil
from pathlib import Path

import mlflow
import pytest

from mvpqa.infra.errors import UserError
from mvpqa.pipelines.evaluation.metrics import Accuracy
from mvpqa.pipelines.promote import promote
from mvpqa.pipelines.versions import models
from tests.pipelines.support import get_champion_version, list_promotion_evidence, write_learnable_questions


def test_holdout_excludes_questions_in_either_models_splits(train_version, capsys):
    promote(train_version(head="random"))
    shutil.copytree("easy", "other")
    write_learnable_questions("other/dev.csv", range(100, 120))
    candidate = train_version(data="other")
    with pytest.raises(UserError, match="different dev questions"):
        promote(candidate)
    with pytest.raises(UserError, match="is no holdout"):
        promote(candidate, holdout="easy/test.csv")
    assert (get_champion_version("easy"), list_promotion_evidence("easy", 2)) == (1, [])

    write_learnable_questions("holdout.csv", [0, 40, 80, 100, *range(200, 230), 200])
    result = promote(candidate, holdout="holdout.csv")
    assert (result["promoted"], result["basis"], result["questions"]) == (True, "holdout", 30)
    assert "1 questions are left out: they are in the test set" in capsys.readouterr().err


def test_dev_questions_in_a_start_models_training_set_are_excluded(train_version):
    promote(train_version(head="random"))
    for name, numbers in (("most", range(40, 78)), ("all", range(40, 80))):
        shutil.copytree("easy", name)
        write_learnable_questions(f"{name}/train.csv", numbers)
        write_learnable_questions(f"{name}/dev.csv", range(100, 110))
    result = promote(train_version(start_from=train_version(data="most", name="start")))
    assert (result["promoted"], result["questions"]) == (False, 2)
    candidate = train_version(start_from=train_version(data="all", name="start"))
    with pytest.raises(UserError, match="trained on every dev question"):
        promote(candidate)
    assert "trained on dev questions" in mlflow.MlflowClient().get_model_version("easy", "3").description
    assert get_champion_version("easy") == 1


def test_repeated_dev_questions_count_once(train_version):
    write_learnable_questions("easy/dev.csv", range(40, 44))
    header, *rows = Path("easy/dev.csv").read_text().splitlines()
    Path("easy/dev.csv").write_text(
        "\n".join([header, *(f"{number}. {row}" for number, row in enumerate(rows * 20))])
    )
    promote(train_version(head="random"))
    result = promote(train_version())
    assert (result["promoted"], result["questions"]) == (False, 4)
    candidate = models("easy")[1]
    assert candidate["dev_interval"] == pytest.approx(Accuracy(4 * candidate["dev_accuracy"], 4, 0).interval)


def test_holdout_keeps_questions_that_differ_in_an_operator_and_drops_renumbered_ones(train_version):
    promote(train_version(head="random"))
    rows = [
        f"Is {number} {sign} {number + 1}?,yes,no,,,{'AB'[sign != '<']}"
        for number in range(10)
        for sign in "<>="
    ]
    header, *train_rows = Path("easy/train.csv").read_text().splitlines()
    Path("holdout.csv").write_text("\n".join([header, *rows, *(f"7. {row}" for row in train_rows)]))
    assert promote(train_version(), holdout="holdout.csv")["questions"] == 30
