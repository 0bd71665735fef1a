from PIL import Image, ImageDraw

from mvpqa.features.mke.scene_graphs import build_scene_graph


def test_scene_graph_has_colour_position_and_size_relations():
    image = Image.new("RGB", (200, 200), "white")
    objects = [
        ("Sofa", (80, 100, 230, 200), "saddlebrown"),
        ("cat", (100, 120, 140, 160), "black"),
        ("lamp", (0, 80, 40, 200), "blue"),
        ("cat", (0, 0, 9, 9), "red"),
        ("offscreen", (300, 0, 310, 10), "red"),
    ]
    for _, box, colour in objects:
        ImageDraw.Draw(image).rectangle(box, colour)
    triples = build_scene_graph(image, [(name, box) for name, box, _ in objects])
    assert {" ".join(triple) for triple in triples} == {
        *("sofa has colour brown", "cat has colour black", "lamp has colour blue"),
        *("cat within sofa", "lamp left of cat", "lamp left of sofa"),
        *("sofa larger than cat", "sofa larger than lamp", "lamp larger than cat"),
    }
