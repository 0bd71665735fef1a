import re
from pathlib import Path

import pytest

from mvpqa.infra.errors import UserError
from mvpqa.pipelines.config.recipe import Recipe
from mvpqa.pipelines.config.settings import list_shipped_recipes
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from tests.pipelines.support import ROOT


def test_default_graph_and_name_depend_on_the_data():
    Path("My quiz.csv").touch()
    assert load_recipe().graph.endswith("sample/graph.csv")
    assert load_recipe(data="csqa").graph == "conceptnet"
    recipe = load_recipe(data="My quiz.csv")
    assert (recipe.graph, recipe.name, recipe.data) == ("auto", "My-quiz", str(Path.cwd() / "My quiz.csv"))
    assert load_recipe(graph="none").views == "none"


def test_overrides_take_precedence_over_a_file_and_the_recipe_it_extends():
    Path("mine.yaml").write_text(
        "extends: paper\nname: no\nlearning_rate: 1e-4\nepochs: 7\n", encoding="utf-8-sig"
    )
    recipe = load_recipe("mine.yaml", epochs="2")
    assert (recipe.name, recipe.learning_rate, recipe.epochs, recipe.head) == ("no", 1e-4, 2, "random")


@pytest.mark.parametrize(
    ("content", "overrides", "message"),
    [
        ("seed: 0", {"epoch": 1}, "'epoch' is not a setting. Did you mean 'epochs'"),
        ("bakbone: x", {}, "r.yaml: 'bakbone' is not a setting. Did you mean 'backbone'"),
        ("seed: 0", {"views": "both"}, "views=both is not allowed: it should be 'auto', 'none', 'self'"),
        (
            "seed: 0",
            {"train_size": "0.5"},
            "train_size=0.5 is not allowed: it should be a valid integer.*or should be 'all'",
        ),
        ("seed: 0", {"learning_rate": "nan"}, "learning_rate=nan"),
        ("seed: 0", {"name": "a/b"}, "name=a/b is not allowed: it should be letters and digits"),
        ("seed: 0", {"graph": ""}, "graph= is not allowed: it should have at least 1"),
        ("# Nothing was saved.", {}, "r.yaml must hold `key: value` lines, and has none"),
        ("- a list", {}, "must hold `key: value`"),
        ("a: [", {}, "not valid YAML"),
        ("extends: r.yaml", {}, "extends itself"),
        ("extends: papers", {}, "papers is no file and no shipped recipe"),
    ],
)
def test_invalid_recipe_error_names_the_key_and_value(content, overrides, message):
    Path("r.yaml").write_text(content)
    with pytest.raises(UserError, match=message):
        load_recipe("r.yaml", **overrides)


@pytest.mark.parametrize(
    ("name", "batch_size", "learning_rate", "prefix_length"),
    [
        ("paper-roberta-large-csqa", 8, 1e-3, 100),
        ("paper-aristo-roberta-other", 8, 1e-3, 100),
        ("paper-aristo-roberta-obqa", 4, 1e-3, 120),
        ("paper-deberta-xxlarge-obqa", 2, 2e-4, 120),
    ],
)
def test_paper_recipes_have_the_papers_settings(name, batch_size, learning_rate, prefix_length):
    recipe = load_recipe(name)
    assert recipe.batch_size == batch_size
    assert recipe.learning_rate == learning_rate
    assert recipe.prefix_length == prefix_length
    assert (recipe.epochs, recipe.tuned_layers, recipe.readout_layer) == (100, "all", "last")
    assert recipe.head_learning_rate == learning_rate


def test_docs_list_every_recipe_and_every_key_with_its_default():
    docs = "".join((ROOT / "docs" / name).read_text() for name in ("recipes.md", "mke.md"))
    documented = dict(re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", docs, re.MULTILINE))
    assert documented.keys() == Recipe.model_fields.keys()
    assert Recipe(**documented) == Recipe()
    for name in list_shipped_recipes():
        assert f"`{name}`" in docs
        assert name.startswith(("search-", "ensemble-")) or load_recipe(name).graph != "auto"


def test_roberta_base_recipe_tunes_every_layer():
    assert load_recipe("roberta-base").tuned_layers == "all"
