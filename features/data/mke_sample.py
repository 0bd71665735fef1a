"""`data=mke-sample`: questions about invented entities, each answerable from one kind of knowledge only.

Each entity occurs in one question, so only that knowledge can answer a held-out question.
"""

import csv
import json
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

from ...infra.files import lock_path, write_atomically
from ...infra.settings import get_home_directory

# Increment this with any change to the generated files.
_REVISION = 1
_SPLIT_SIZES = {"train": 80, "dev": 40, "test": 12}  # Questions per task.
TASKS = {
    "image": ("What colour is the {}?", ("red", "green", "blue", "yellow")),
    "caption": ("Where does the {} live?", ("forest", "river", "desert", "city")),
    "scene": ("What stands beside the {}?", ("chair", "horse", "bicycle", "lamp")),
    "subgraph": ("What is the {} made of?", ("wood", "glass", "metal", "paper")),
}
_IMAGE_SIZE = 64


def generate_sample() -> Path:
    directory = get_home_directory() / "samples" / str(_REVISION) / "mke-sample"
    with lock_path(directory):
        if not directory.exists():
            with write_atomically(directory) as temp_directory:
                _write_sample(temp_directory)
    return directory


def _write_sample(directory: Path) -> None:
    (directory / "images").mkdir(parents=True)
    rng = Random(0)
    name_parts = "bdgkvz", "aou", ("rb", "lv", "zg", "mp"), "aiu", ("x", "nk", "sk")
    names = [*map("".join, product(*name_parts))]
    rng.shuffle(names)
    caption_rows = [("file", "caption", "source", "licence")]
    edge_rows = [("head", "relation", "tail")]
    scenes = []
    for split, size in _SPLIT_SIZES.items():
        lines = []
        for index, (task, (template, options)) in product(range(size), TASKS.items()):
            name = names.pop()
            answer = options[index % 4]
            choices = rng.sample(options, 4)
            record = {"id": f"{task}-{name}", "question": template.format(name), "choices": choices}
            lines.append(json.dumps(record | {"answer": "ABCD"[choices.index(answer)]}) + "\n")
            if task == "subgraph":  # Every choice has an edge, so only the relation identifies the answer.
                relations = ["AtLocation", "UsedFor", "Desires"]
                relations.insert(choices.index(answer), "MadeOf")
                edge_rows += zip([name] * 4, relations, choices, strict=True)
                continue
            _draw_shape(answer if task == "image" else "grey", rng).save(directory / "images" / f"{name}.png")
            caption = f"A shape in the {answer}." if task == "caption" else "A shape."
            caption_rows.append((f"{name}.png", caption, "Drawn by mvpqa's code", "Apache-2.0"))
            neighbour = answer if task == "scene" else "wall"
            edge = {"subject": {"name": "shape"}, "predicate": "near", "object": {"name": neighbour}}
            scenes.append({"image_id": name, "relationships": [edge]})
        (directory / f"{split}.jsonl").write_text("".join(lines))
    _write_csv(directory / "captions.csv", caption_rows)
    _write_csv(directory / "graph.csv", edge_rows)
    (directory / "scene_graphs.json").write_text(json.dumps(scenes))


def _draw_shape(colour: str, rng: Random) -> Image.Image:
    image = Image.new("RGB", (_IMAGE_SIZE, _IMAGE_SIZE), "white")
    circle = rng.uniform(26, 38), rng.uniform(26, 38), rng.uniform(20, 26)
    ImageDraw.Draw(image).regular_polygon(circle, rng.randint(4, 8), rng.uniform(0, 90), fill=colour)
    return image


def _write_csv(path: Path, rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
