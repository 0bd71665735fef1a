import pytest

from mvpqa.features.graph.graph import Triple
from mvpqa.features.mke.resources import ImageResource, search_descriptions


def test_search_returns_best_description_or_minus_one():
    descriptions = ["Two cats on a sofa", "holiday/old_dogs-02", "A road"]
    assert search_descriptions(descriptions, ["dog", "cat", "zebra"]) == [1, 0, -1]
    assert search_descriptions([], ["dog"]) == [-1]


def test_row_and_json_have_the_stored_keys():
    resource = ImageResource("hash", "a.png", "me", "CC0", "A cat", (Triple("cat", "on", "mat"),), b"jpeg")
    texts = {"image": "hash", "file": "a.png", "source": "me", "licence": "CC0", "caption": "A cat"}
    row = texts | {"scene_graph": ["cat\ton\tmat"], "thumbnail": b"jpeg"}
    assert list(resource.to_row().items()) == list(row.items())
    assert ImageResource.from_row(row) == resource
    assert resource.to_json() == texts | {"scene_graph": [["cat", "on", "mat"]]}


@pytest.mark.parametrize(
    ("file", "caption", "expected"),
    [
        ("kite.png", "A shape.", 1),
        ("kites/0012.jpg", "", 1),
        ("red_kite_2.png", "", 0.5),
        ("0071.jpg", "A man with a kite, a dog and a ball", 0.25),
        ("0071.jpg", "Kites in the wind", 1),
        ("0071.jpg", "", 0),
    ],
)
def test_relevance_is_the_share_of_a_description_that_the_question_has(file, caption, expected):
    assert ImageResource(file=file, caption=caption).compute_relevance({"kite", "wind", "fly"}) == expected


@pytest.mark.parametrize(("objects", "expected"), [(["kite"], 1 / 3), (["kite", "wind"], 0.5), (["dog"], 0)])
def test_scene_with_few_objects_is_not_fully_relevant(objects, expected):
    scene_graph = tuple(Triple(name, "has colour", "red") for name in objects)
    resource = ImageResource(file="0071.jpg", scene_graph=scene_graph)
    assert resource.compute_relevance({"kite", "wind", "fly"}) == expected
