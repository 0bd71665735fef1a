"""The path scorer through the commands. The backbone has random weights, so only the graph can answer."""

from pathlib import Path

import mlflow
import pytest

from mvpqa.features.data.readers import read_questions
from mvpqa.infra.errors import UserError
from mvpqa.infra.model_registry import download_model
from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.ensemble import ensemble
from mvpqa.pipelines.evaluate import evaluate
from mvpqa.pipelines.predict import ask, predict
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.train import train
from mvpqa.pipelines.update import update
from mvpqa.pipelines.versions import models
from tests.pipelines.support import (
    assert_same_scores,
    get_metric_history,
    load_logged_records,
    read_table,
    write_learnable_questions,
    write_table,
)


def test_default_model_answers_from_the_graph_with_no_steps_and_no_stored_questions(graph_model):
    assert graph_model["dev_accuracy"] >= 0.95
    run = mlflow.get_run(graph_model["run_id"])
    assert (run.data.params["views_used"], run.data.metrics["coverage"]) == ("none", 1)
    assert [step for step, _ in get_metric_history(graph_model["run_id"], "dev_accuracy")] == [0]
    with download_model(graph_model["model_uri"]) as directory:
        assert not any(b"medication" in path.read_bytes() for path in directory.rglob("*.json"))


def test_serving_repeats_the_evidence_of_training_for_any_batch(graph_model):
    logged = load_logged_records(graph_model["run_id"])
    model = mlflow.pyfunc.load_model(graph_model["model_uri"])
    rows = [{"question": record["question"], "choices": record["choices"]} for record in logged]
    served = model.predict(rows[:1]).to_dict("records") + model.predict(rows[1:]).to_dict("records")
    for key in ("probabilities", "graph_scores"):
        assert_same_scores([record[key] for record in served], [record[key] for record in logged])
    for record, expected in zip(served, logged, strict=True):
        assert record["abstained"] is expected["abstained"]
        assert record["unanswerable_probability"] == pytest.approx(expected["unanswerable_probability"])
        paths = record["evidence"][record["answer"]]
        assert paths[0]["edges"] == expected["evidence"][expected["answer"]][0]["edges"]
        assert paths[0]["concepts"][-1] == record["text"].lower()
        assert paths[0]["concepts"][0] in expected["question"].lower()
        assert 0 < sum(path["weight"] for path in paths) <= record["graph_scores"][record["answer"]] + 1e-9


def test_model_abstains_when_the_answer_is_removed(graph_model):
    rows = [
        [q.question, *(c for c in q.choices if c != q.choices[q.answer])]
        for q in read_questions(Path("dev.csv"))
    ]
    write_table("unanswerable.csv", [["question", "A", "B", "C"], *rows])
    rates = [
        sum(record["abstained"] for record in predict(graph_model["model_uri"], file)) / len(rows)
        for file in ("dev.csv", "unanswerable.csv")
    ]
    assert rates[0] <= 0.05
    assert rates[1] >= 0.9


def test_ask_and_the_csv_show_evidence_and_fallbacks(graph_model, capsys):
    uri = graph_model["model_uri"]
    head, _, tail = next(edge for edge in read_table("graph.csv") if edge[1] == "treats")
    main(["ask", uri, f"What does {head} treat?", "nothing", tail])
    assert f"evidence:  {head.lower()} treats {tail.lower()} (weight " in capsys.readouterr().out
    main(["ask", uri, "What does water treat?", "nothing", tail])
    assert "names nothing in the graph, so the text model alone chose" in capsys.readouterr().out

    rows = [[f"What does {head} treat?", "x", choice] for choice in (tail, "y")]
    write_table("asked.csv", [["question", "A", "B"], *rows])
    predict(uri, "asked.csv", out="out.csv")
    header, answered, unanswered = (row[:-1] for row in read_table("out.csv"))
    assert header[-4:] == ["abstained", "unanswerable_probability", "fallback", "evidence"]
    assert (answered[-4], answered[-2], unanswered[-4], unanswered[-2:]) == (
        "False",
        "",
        "True",
        ["no_path", ""],
    )
    assert answered[-1].startswith(f"{head.lower()} treats {tail.lower()}")


def test_evaluate_slices_by_a_column_and_gives_accuracy_by_coverage(graph_model, capsys):
    result = evaluate(graph_model["model_uri"], slice="Hops")
    hops = [row[-1] for row in read_table("dev.csv")[1:]]
    assert {row["value"]: row["questions"] for row in result["slices"]} == {n: hops.count(n) for n in "123"}
    assert sum(row["accuracy"] * row["questions"] for row in result["slices"]) == pytest.approx(
        60 * result["accuracy"]
    )
    assert result["accuracy_by_coverage"][-1] == [1, result["accuracy"]]
    assert "ignoring" not in capsys.readouterr().err
    with pytest.raises(UserError, match="slice=topic names no column"):
        evaluate(graph_model["model_uri"], slice="topic")


def test_graph_alone_gives_a_model_whose_accuracy_is_marked(graph_settings, monkeypatch):
    monkeypatch.setattr("mvpqa.pipelines.featurization.selection._GENERATED_COUNT", 600)
    result = train(**graph_settings | {"data": "none"})
    assert (result["model_uri"], result["generated"], models()[0]["generated"]) == (
        "models:/graph/1",
        True,
        True,
    )
    assert "GENERATED" in mlflow.MlflowClient().get_model_version("graph", "1").description
    own = evaluate(result["model_uri"])
    assert (own["accuracy"], own["generated"], "GENERATED" in own["summary"]) == (
        result["dev_accuracy"],
        True,
        True,
    )
    real = evaluate(result["model_uri"], data=graph_settings["data"])
    assert (real["accuracy"] >= 0.8, real["generated"]) == (True, False)


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "is empty"), ("head,relation,tail\n", "no edge"), ("head,relation,tail\na,r,b\n", "too small")],
)
def test_unusable_graph_registers_nothing(content, message):
    Path("g.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        train(data="none", graph="g.csv")
    assert models() == []


def test_text_model_carries_a_task_that_the_graph_has_no_path_for(graph_settings, tiny_checkpoint, capsys):
    write_learnable_questions("easy.csv", range(80))
    result = train(**graph_settings | {"data": "easy.csv", "backbone": tiny_checkpoint("roberta")}, epochs=0)
    assert result["dev_accuracy"] == 1
    assert "no path joins any training question" in capsys.readouterr().err
    answer = ask(result["model_uri"], "What is the thing?", ["fire", "water"])
    assert (answer["text"], answer["fallback"], answer["abstained"]) == ("water", "no_entity", False)


def test_aliases_link_in_training_and_serving(graph_settings):
    head, _, tail = next(edge for edge in read_table(graph_settings["graph"]) if edge[1] == "treats")
    write_table("aliases.csv", [["alias", "name"], ["Wonder Pill", head], ["the sniffles", tail]])
    uri = train(**graph_settings, aliases="aliases.csv", train_size=20, epochs=0, views="self")["model_uri"]
    Path("aliases.csv").unlink()
    for model in (uri, update(uri, graph=graph_settings["graph"])["model_uri"]):
        answer = ask(model, "What does Wonder Pill treat?", ["boredom", "the sniffles"])
        assert answer["evidence"][answer["answer"]][0]["edges"] == [[head.lower(), "treats", tail.lower()]]


def test_ensemble_with_mke_merges_evidence_and_can_be_updated(graph_model, graph_settings, tiny_mke_settings):
    mke = train(
        **graph_settings | tiny_mke_settings, model="mke", images="none", max_nodes=8, train_size=60, epochs=0
    )
    assert mke["dev_accuracy"] >= 0.9
    text_only = train(**graph_settings, views="none", train_size=20, epochs=0)
    uri = ensemble(*(result["model_uri"] for result in (graph_model, mke, text_only)), method="mean")[
        "model_uri"
    ]
    head, _, _ = next(edge for edge in read_table("graph.csv") if edge[1] == "treats")
    write_table("new.csv", [*read_table("graph.csv"), [head, "treats", "hiccups"]])
    question = f"What does {head} treat?", ["boredom", "hiccups"]
    assert ask(uri, *question)["abstained"]
    answer = ask(update(uri, graph="new.csv")["model_uri"], *question)
    assert (answer["text"], answer["abstained"]) == ("hiccups", False)
    member_scores = [member["graph_scores"][1] for member in answer["members"]]
    assert answer["evidence"][1][0]["weight"] == pytest.approx(sum(member_scores) / 3)
    assert member_scores[2] == 0


@pytest.mark.parametrize(
    ("recipe", "overrides", "expected"),
    [
        ("sample", {}, ("auto", True)),
        ("sample", {"views": "multi"}, ("multi", True)),
        ("sample", {"views": "none"}, ("none", False)),
        ("sample", {"views": "none", "path_scorer": "true"}, ("none", True)),
        ("sample", {"graph": "none"}, ("none", False)),
        ("mke", {}, ("auto", True)),
        ("paper", {}, ("multi", False)),
        ("paper-mke", {}, ("none", False)),
    ],
)
def test_path_scorer_is_on_wherever_a_default_recipe_reads_the_graph(recipe, overrides, expected):
    resolved = load_recipe(recipe, **overrides)
    assert (resolved.views, resolved.path_scorer) == expected
