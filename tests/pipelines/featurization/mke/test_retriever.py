import numpy as np
import pytest
import torch

from mvpqa.features.data.questions import Question
from mvpqa.features.graph.graph import Triple
from mvpqa.features.mke.keywords import find_keywords
from mvpqa.features.mke.resources import ImageResource
from mvpqa.models.mke.inputs import MkeBatch
from mvpqa.pipelines.featurization.mke.retriever import MkeRetriever, Passage, extract_passage_keywords
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from tests.tiny import build_random_examples


def test_keywords_come_from_the_context_only_for_socialiqa():
    passages = [
        Passage.from_question(Question("q", "Why the kite?", ("a", "b"), context="A zebra."), recipe)
        for recipe in (load_recipe("mke", data="siqa"), load_recipe("mke", data="obqa"))
    ]
    assert extract_passage_keywords(passages, load_recipe("mke"), find_keywords) == [["zebra"], ["kite"]]


@pytest.mark.parametrize(
    ("settings", "weight"), [({}, 0.25), ({"image_weighting": "equal"}, 1), ({"images": "commons"}, 1)]
)
def test_loosely_matched_image_weighs_less_and_adds_no_edges(settings, weight):
    scene = [Triple("dog", "near", "ball")]
    resource = ImageResource(
        "hash", "71.jpg", caption="A man, a kite, a dog and a ball", scene_graph=(*scene,)
    )
    encodings = {"image": np.ones((1, 2), np.float16)}
    recipe = load_recipe("mke", max_nodes=0, **settings)
    retriever = MkeRetriever(recipe, None, None, {"kite": 0}, [resource], encodings, vectors=np.zeros((0, 2)))
    question = Question("q", "Why the kite?", ("a", "b"))
    evidence = retriever.retrieve([question], lambda texts: np.ones((len(texts), 2)))
    batch = MkeBatch(build_random_examples([[5, 5]]), "first", torch.device("cpu"), evidence.knowledge)
    assert batch.average_encodings("image").tolist() == [[weight, weight]]
    [(*_, edges), _] = retriever.build_queries([Passage.from_question(question, recipe)], evidence.images)
    assert edges == (scene if weight == 1 else [])
