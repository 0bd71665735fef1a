from pathlib import Path

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from mvpqa.infra.errors import UserError
from mvpqa.pipelines.config.search_space import load_search
from mvpqa.pipelines.preparation.recipe_resolution import resolve_recipe


def load_test_search(recipe, overrides):
    return load_search(recipe, overrides, resolve_recipe)


def test_default_space_is_centred_on_the_recipe_and_excludes_the_backbone():
    search = load_test_search("roberta-large", {"prefix_length": "8", "trials": "3"})
    assert search.space == {
        "learning_rate": FloatDistribution(5e-3, 8e-2, log=True),
        "head_learning_rate": FloatDistribution(2.5e-5, 4e-4, log=True),
        "tuned_layers": CategoricalDistribution([2, 3]),
    }
    assert search.get_initial_values() == {
        "learning_rate": 2e-2,
        "head_learning_rate": 1e-4,
        "tuned_layers": 2,
    }
    assert (search.build_example_recipe().prefix_length, search.settings.trials) == (8, 3)
    assert "tuned_layers" not in load_test_search("paper", {}).space


def test_space_is_read_from_a_yaml_file_or_from_the_recipe():
    lines = ["m: {low: 1, high: 8}", "tuned_layers: [2, all]", "graph: [none, conceptnet]", "seed: [1, 2]"]
    Path("space.yaml").write_text("\n".join(lines))
    Path("search.yaml").write_text("graph: none\nspace:\n" + "".join(f"  {line}\n" for line in lines))
    search = load_test_search("search.yaml", {"seed": "5"})
    assert search.space == load_test_search("sample", {"space": "space.yaml", "seed": 5}).space
    assert (search.space["m"], search.space["tuned_layers"].choices) == (IntDistribution(1, 8), (2, "all"))
    assert [search.build_recipe({"graph": graph}).views for graph in ("none", "conceptnet")] == [
        "none",
        "auto",
    ]
    assert "seed" not in search.space


def test_shipped_search_uses_xxlarge_on_cuda():
    search = load_test_search("search-deberta-xxlarge-obqa", {})
    recipe = search.build_example_recipe()
    assert (recipe.backbone, recipe.data, recipe.device) == ("microsoft/deberta-v2-xxlarge", "obqa", "cuda")


@pytest.mark.parametrize(
    ("line", "overrides", "message"),
    [
        ("learnin_rate: [1]", {}, "Did you mean 'learning_rate'"),
        ("views: [self, both]", {}, "views=both is not allowed"),
        ("m: 3", {}, "give m a list"),
        ("m: []", {}, "give m a list"),
        ("m: {low: 8, high: 1}", {}, "low at most high"),
        ("m: {low: 0, high: 8, log: true}", {}, "above 0"),
        ("m: {low: 1, high: 8, step: 2}", {}, "'step' is not a setting"),
        ("tuned_layers: {low: 1, high: all}", {}, "needs numbers"),
        ("data: [csqa, obqa]", {}, "data cannot be searched"),
        ("m: [1, 2]", {"m": 1}, "No key is left"),
        ("m: [1, 2]", {"trials": 0}, "trials=0 is not allowed"),
        ("m: [1, 2]", {"trial": 3}, "Did you mean 'trials'"),
        ("m: [1, 2]", {"space": "absent.yaml"}, "absent.yaml"),
    ],
)
def test_invalid_space_error_names_the_cause(line, overrides, message):
    Path("space.yaml").write_text(line)
    with pytest.raises(UserError, match=message):
        load_test_search("sample", {"space": "space.yaml"} | overrides)
