import random

import pytest

from mvpqa.features.graph.graph import Triple
from mvpqa.features.retrieval.pairs import Pair
from mvpqa.features.retrieval.relation_paths import PairLinks
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.preparation.task import build_row_tokenizer, load_recipe_backbone
from mvpqa.pipelines.preparation.view_selection import select_text_views, select_view_features

WORDS = ["golf", "heart", "liver", "cactus"]


@pytest.mark.parametrize(
    ("informative_view", "graph_score", "expected"),
    [("self", 0, "self"), ("consensus", 0, "none"), (None, 0, "none"), ("self", 1000, "none")],
)
def test_self_view_is_chosen_only_if_it_adds_to_the_graph(
    tiny_settings, informative_view, graph_score, expected
):
    rng = random.Random(0)
    labels = [rng.randrange(2) for _ in range(80)]

    def build_pair(is_answer):
        tails = {
            view: WORDS[3] if is_answer and view == informative_view else rng.choice(WORDS[:3])
            for view in ("self", "consensus")
        }
        edges = [Triple(tail, "is", tail) for tail in tails.values()]
        return Pair("What is it?", rng.choice(WORDS), edges[0], (edges[1],))

    pairs = [[build_pair(index == label) for index in range(2)] for label in labels]
    scores = [[float(graph_score * (index == label)) for index in range(2)] for label in labels]
    recipe = load_recipe(**tiny_settings, view_features="none")
    backbone = load_recipe_backbone(recipe)
    assert (
        select_text_views(recipe, backbone, build_row_tokenizer(recipe, backbone), pairs, labels, scores)
        == expected
    )


@pytest.mark.parametrize(
    ("signal", "views", "graph_score", "expected"),
    [
        (None, "auto", 0, "none"),
        ("links", "auto", 0, "links"),
        ("consensus", "auto", 0, "consensus"),
        ("consensus", "self", 0, "none"),
        ("consensus", "auto", 1000, "none"),
    ],
)
def test_smallest_set_of_features_that_adds_to_the_graph_is_chosen(signal, views, graph_score, expected):
    rng = random.Random(0)
    labels = [rng.randrange(3) for _ in range(200)]
    edge = Triple("golf", "is", "sport")

    def build_pair(is_answer):
        is_set = {
            name: is_answer if name == signal else rng.random() < 0.3 for name in ("links", "consensus")
        }
        links = PairLinks((), ("sport",) * is_set["links"])
        return Pair("What is golf?", "sport", edge, (edge,) * is_set["consensus"], links=links)

    pairs = [[build_pair(index == label) for index in range(3)] for label in labels]
    scores = [[float(graph_score * (index == label)) for index in range(3)] for label in labels]
    assert select_view_features(load_recipe(views=views), pairs, labels, scores) == expected
