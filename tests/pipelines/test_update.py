import shutil
from pathlib import Path

import pytest

from mvpqa.features.data.readers import read_questions
from mvpqa.infra.errors import UserError
from mvpqa.infra.model_registry import download_model
from mvpqa.infra.tracking import start_run
from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.evaluation.metrics import Accuracy
from mvpqa.pipelines.inference.predictor import Predictor
from mvpqa.pipelines.inference.versions import log_records
from mvpqa.pipelines.predict import ask, predict
from mvpqa.pipelines.promote import promote
from mvpqa.pipelines.registration.packaging import register_model
from mvpqa.pipelines.update import update
from mvpqa.pipelines.versions import models
from tests.pipelines.support import ROOT, load_logged_records, read_table, write_table


def write_graph(removed=(), added=()):
    """Write graph.csv to new.csv without the `removed` edges, which are in lower case as evidence is."""
    edges = [edge for edge in read_table("graph.csv") if [cell.lower() for cell in edge] not in removed]
    write_table("new.csv", [*edges, *added])
    return "new.csv"


def get_top_edges(record):
    return record["evidence"][record["answer"]][0]["edges"]


def test_answers_follow_corrected_added_and_deleted_facts(graph_model):
    uri = graph_model["model_uri"]
    records = [r for r in load_logged_records(graph_model["run_id"]) if r["answer"] == r["label"]]
    corrected, deleted, *_ = (
        r
        for r in records
        if get_top_edges(r)[0][::2] == [r["evidence"][r["answer"]][0]["concepts"][0], r["text"].lower()]
        and not r["abstained"]
    )
    head, relation, _ = get_top_edges(corrected)[0]
    new_answer = corrected["choices"][corrected["answer"] - 1]
    added = (
        [head, relation, new_answer],
        ["Newdrug", "treats", "Newpox"],
        ["Newdrug", "exportedTo", "Newland"],
    )
    result = update(uri, graph=write_graph(get_top_edges(corrected) + get_top_edges(deleted), added))

    changes = {change["id"]: change for change in result["changed_answers"]}
    assert (changes[corrected["id"]]["before"], changes[corrected["id"]]["after"]) == (
        corrected["text"],
        new_answer,
    )
    assert changes[deleted["id"]]["abstained_after"]
    assert len(changes) < 6
    assert (result["unseen_relations"], result["updated_from"]) == (["exportedTo"], uri)
    for question, expected in (
        ("What does Newdrug treat?", "Newpox"),
        ("Where is Newdrug exported?", "Newland"),
    ):
        assert ask(result["model_uri"], question, ["Newland", "Newpox"])["text"] == expected
    with download_model(uri) as old, download_model(result["model_uri"]) as new:
        for name in ("weights.safetensors", "path_scorer.safetensors"):
            assert (old / name).read_bytes() == (new / name).read_bytes()


@pytest.mark.parametrize("hop", [0, -1])
def test_deleting_an_edge_of_the_top_path_lowers_the_choices_score(graph_model, hop):
    before = load_logged_records(graph_model["run_id"])
    result = update(
        graph_model["model_uri"], graph=write_graph([get_top_edges(record)[hop] for record in before])
    )
    for old, new in zip(before, load_logged_records(result["run_id"]), strict=True):
        assert new["graph_scores"][old["answer"]] < old["graph_scores"][old["answer"]]


def test_update_is_promoted_unless_it_is_worse(graph_model, capsys):
    promote(graph_model["model_uri"])
    main(["update", graph_model["model_uri"], f"graph={write_graph(added=[['a', 'treats', 'b']])}"])
    assert capsys.readouterr().out == "models:/medicine/2\n"
    promotion = promote("models:/medicine/2")
    assert (promotion["promoted"], promotion["update"], promotion["wins"]) == (True, True, 0)
    assert not promote("models:/medicine/1")["promoted"]

    write_table("cut.csv", read_table("graph.csv")[:100])
    promotion = promote(update("models:/medicine@champion", graph="cut.csv")["model_uri"])
    assert (promotion["promoted"], promotion["update"]) == (False, True)
    assert [version["updated_from"] for version in models()] == [
        None,
        "models:/medicine/1",
        "models:/medicine/2",
    ]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (None, "Give the whole new graph"),
        ("none", "Give the whole"),
        ("dev.csv", "no header"),
        ("x.csv", "no such file"),
    ],
)
def test_invalid_graph_registers_nothing(graph_model, graph, message):
    with pytest.raises(UserError, match=message):
        update(graph_model["model_uri"], graph=graph)
    assert len(models()) == 1


def test_model_without_a_graph_is_not_updated(train_version):
    write_table("g.csv", [["head", "relation", "tail"], ["a", "r", "b"]])
    with pytest.raises(UserError, match="reads no graph"):
        update(train_version(), graph="g.csv")


@pytest.mark.parametrize("name", ["mvp", "mke"])
def test_format_1_model_keeps_its_scores_on_its_own_graph(name):
    shutil.copytree(ROOT / "tests/stored/format-1", ".", dirs_exist_ok=True)
    model = Predictor.load(Path(name))
    answers = model.predict(read_questions(Path("questions.jsonl")))
    with start_run(name, {}, {}):
        log_records((answer.to_record() for answer in answers), "dev_predictions.jsonl")
        uri = register_model(name, model.members, model.lineage, Accuracy.from_answers(answers))
    result = update(uri, graph="graph.csv")
    assert predict(result["model_uri"], "questions.jsonl") == [answer.to_json() for answer in answers]
