import json

import pytest

from mvpqa.features.graph.graph import Triple
from mvpqa.features.mke.annotations import ImageAnnotations, read_annotations
from mvpqa.features.mke.image_files import find_images
from mvpqa.infra.errors import UserError

FILES = ["0042.jpg", "pets/café.png"]


def write_file(path, content, encoding="utf-8"):
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
    return path


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_table_and_coco_formats_give_equal_annotations(tmp_path, encoding):
    table = "Photos\r\nFile Name ;Caption;License\r\n\r\nC:\\me\\pets\\Café.PNG; A  dog ;CC0\r\ncafé;NA;\r\n"
    coco = {
        "images": [{"id": 7, "file_name": "café.png", "license": 1}],
        "annotations": [{"image_id": 7, "caption": "A dog\n"}, {"image_id": 7, "caption": "NA"}],
        "licenses": [{"id": 1, "name": "CC0"}],
    }
    for path in (
        write_file(tmp_path / "a.csv", table, encoding),
        write_file(tmp_path / "a.json", coco, encoding),
    ):
        assert [*read_annotations(FILES, [path], None).values()] == [
            ImageAnnotations(),
            ImageAnnotations(["A dog", "NA"], licence="CC0"),
        ]


def test_visual_genome_objects_are_read_inline_or_by_id(tmp_path):
    man = {"object_id": 1, "name": "Man"}
    shoe = {"object_id": 2, "names": ["shoe"]}
    inline = {"relationships": [{"subject": man, "predicate": "WEARS", "object": shoe}]}
    by_id = {
        "objects": [man, shoe],
        "relationships": [{"subject_id": 1, "predicate": "wears", "object_id": 2}],
    }
    for content in (inline, by_id):
        path = write_file(tmp_path / "scenes.json", [content | {"image_id": 42}])
        assert read_annotations(FILES, [], path)["0042.jpg"].scene_graph == [("man", "wears", "shoe")]


def test_json_has_the_hashed_keys():
    record = ImageAnnotations(["A cat"], [Triple("cat", "on", "mat")], "me", "CC0").to_json()
    assert record == {
        "captions": ["A cat"],
        "scene_graph": [["cat", "on", "mat"]],
        "source": "me",
        "licence": "CC0",
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "file,caption\nother.jpg,A dog\n", "names none of the images"),
        ("a.csv", "file,caption\ndog.png,A dog\n", "could be a/dog.png or b/dog.png"),
        ("a.csv", "file,caption\n,A dog\n", "row 2: it names no image"),
        ("a.csv", "file,text\na/dog.png,A dog\n", "none of these columns: caption"),
        ("a.json", "{", "not valid JSON"),
        ("a.json", "[]", "not in COCO's format"),
    ],
)
def test_invalid_file_raises_specific_error(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read_annotations(["a/dog.png", "b/dog.png"], [write_file(tmp_path / name, content)], None)


@pytest.mark.slow
def test_public_coco_and_visual_genome_files_are_parsed(public_data):
    images = public_data / "images"
    visual_genome = public_data / "formats" / "visual-genome-relationships.json"
    annotations = read_annotations(find_images(images / "photos"), [images / "coco-captions.json"], None)
    assert (
        sum(
            len(entry.captions) >= 5 and entry.licence.startswith("http://") for entry in annotations.values()
        )
        == 32
    )
    assert read_annotations(["1.jpg"], [], visual_genome)["1.jpg"].scene_graph[0] == (
        "shade",
        "on",
        "sidewalk",
    )
