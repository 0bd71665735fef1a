import json
from pathlib import Path

import pytest

from mvpqa.features.data.readers import read_questions
from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.config.recipe import Recipe
from mvpqa.pipelines.evaluate import evaluate
from mvpqa.pipelines.knowledge import knowledge
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.update import update
from tests.pipelines.support import ROOT, read_table, write_table

SAMPLE_DIRECTORY = ROOT / "features" / "sample"
COLUMNS = "question:Item,choices:Alternatives,answer:Key,head:One,relation:How,tail:Other"


@pytest.fixture
def renamed_sample():
    """Write the sample with other column names, and with identifiers that names.csv names."""
    questions = read_questions(SAMPLE_DIRECTORY / "dev.jsonl")
    rows = [[q.context, q.question, json.dumps(q.choices), "ABCDE"[q.answer]] for q in questions]
    write_table("quiz.csv", [["Context", "Item", "Alternatives", "Key"], *rows])
    _, *edges = read_table(SAMPLE_DIRECTORY / "graph.csv")
    ids = {name: f"Q{number}" for number, name in enumerate({name for e in edges for name in (e[0], e[2])})}
    write_table("names.csv", [["name", "id"], *ids.items()])
    edges = [[ids[head], relation, ids[tail], *weight] for head, relation, tail, *weight in edges]
    write_table("facts.csv", [["One", "How", "Other", "weight"], *edges])


def test_knowledge_equals_that_of_the_standard_files(renamed_sample):
    records = knowledge("quiz.csv", "facts.csv", columns=COLUMNS, names="names.csv")
    expected = knowledge(SAMPLE_DIRECTORY / "dev.jsonl", SAMPLE_DIRECTORY / "graph.csv")
    assert [record["choices"] for record in records] == [record["choices"] for record in expected]


def test_mapping_applies_from_training_to_update(renamed_sample, tiny_checkpoint, capsys):
    Path("recipe.yaml").write_text(f"backbone: {tiny_checkpoint('bert')}\nepochs: 0\nviews: self\n")
    # `mlflow run` passes the keys that MLproject lacks as options.
    options = ["--columns", COLUMNS, "--names", "names.csv", "--json"]
    main(["train", "recipe.yaml", "data=quiz.csv", "graph=facts.csv", *options])
    result = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert len(predict(result["model_uri"], "quiz.csv", columns=COLUMNS)) == 80
    graph_columns = "head:One,relation:How,tail:Other"
    updated = update(result["model_uri"], graph="facts.csv", columns=graph_columns, names="names.csv")
    assert updated["changed_answers"] == []
    assert evaluate(updated["model_uri"])["accuracy"] == result["dev_accuracy"]
    continued = load_recipe(start_from=result["model_uri"], data="other.csv", columns="question:Text")
    assert (Path(continued.names).name, continued.columns) == (
        "names.csv",
        f"question:text,{graph_columns.lower()}",
    )


def test_recipe_accepts_a_yaml_mapping():
    recipe = Recipe.from_mapping({"columns": {"question": "Item", "choices": ["Yes", "No"]}})
    assert recipe.columns == "question:Item,choices:Yes+No"
