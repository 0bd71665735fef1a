import mlflow
import pytest

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.promote import promote
from mvpqa.pipelines.versions import models
from tests.pipelines.support import get_champion_version, list_promotion_evidence, parse_json_lines


def test_alias_moves_only_on_a_significant_gain_and_rolls_back(train_version, capsys):
    weak = train_version(head="random")
    strong = train_version()
    equal = train_version()
    assert promote(weak, dry_run=True)["accepted"]
    assert (get_champion_version("easy"), list_promotion_evidence("easy", 1)) == (None, [])
    assert promote(weak)["basis"] == "first"

    result = promote(strong)
    assert result["promoted"] is True
    assert result["basis"] == "dev"
    assert result["champion"] == strong
    assert get_champion_version("easy") == 2
    assert "on 40 dev questions" in result["summary"]
    [evidence] = list_promotion_evidence("easy", 2)
    scores = [record["dev_accuracy"] for record in models("easy")]
    assert (evidence["against"], evidence["champion_accuracy"], evidence["accuracy"]) == (weak, *scores[:2])
    assert evidence["p_value"] < 0.05

    assert not any(promote(uri)["promoted"] for uri in (equal, weak, "models:/easy@champion"))
    assert get_champion_version("easy") == 2
    assert [entry["accepted"] for entry in list_promotion_evidence("easy", 1)] == [True, False]
    assert promote("models:/easy/latest", force=True)["champion"] == equal

    capsys.readouterr()
    main(["models"])
    assert ["@champion" in line for line in capsys.readouterr().out.splitlines()] == [False, False, True]
    main(["promote", "easy", "--rollback", "--dry-run", "--json"])
    assert parse_json_lines(capsys.readouterr().out)[0]["model_uri"] == strong
    assert get_champion_version("easy") == 3
    assert [promote("easy", rollback=True)["champion"] for _ in range(2)] == [strong, weak]
    with pytest.raises(UserError, match="no earlier champion"):
        promote("easy", rollback=True)


def test_oracle_is_never_compared_with_another_setting(train_version):
    promote(train_version())
    candidate = train_version()
    mlflow.MlflowClient().set_model_version_tag("easy", "2", "oracle", "true")
    for options in ({}, {"force": True}, {"holdout": SAMPLE_DIRECTORY / "dev.jsonl"}):
        with pytest.raises(UserError, match="easy/2 is an oracle"):
            promote(candidate, **options)
