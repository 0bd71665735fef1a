"""Times every command through each interface, cold and warm, on small and large inputs.

The sample runs with its real encoders. The large inputs run with a tiny random one, so that what is timed is
everything but the matrix products, which the other benchmarks cover.
"""

import argparse
import json
import random
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY, load_dataset
from mvpqa.features.data.questions import Question

from .interfaces import INTERFACES, Call, create_executor
from .report import print_table, use_empty_home


def write_split(path: Path, questions: list[Question], copy_count: int) -> None:
    """Write `copy_count` copies of `questions`, with a third of the words replaced in all but the first."""
    rng = random.Random(0)
    vocabulary = [word for question in questions for word in question.question.split()]
    with path.open("w") as file:
        for copy_index, question in product(range(copy_count), questions):
            words = question.question.split()
            if copy_index:
                words = [rng.choice(vocabulary) if rng.random() < 1 / 3 else word for word in words]
            row = {"context": question.context, "question": " ".join(words), "choices": question.choices}
            file.write(json.dumps(row | {"answer": ascii_uppercase[question.answer or 0]}) + "\n")


def generate_calls(directory: Path, recipe: dict[str, Any], question: Question) -> Iterator[Call]:
    """Yield a call for each command, after the calls that register the models that it needs."""
    dev_path = directory / "dev.jsonl"
    model = "models:/timed/1"
    untrained = recipe | {"epochs": 0, "name": "other"}  # Only `train` times the training steps.
    cell = {"recipe": "sample", "rows": "multi", "columns": "csqa", "seeds": 1}
    no_images = {"images": "none"} | ({"node_encoder": recipe["backbone"]} if "backbone" in recipe else {})
    sources = {"graph": recipe["graph"], "train": directory / "train.jsonl"}
    yield Call("knowledge", [dev_path], sources, is_cached=True)
    yield Call("features", [], recipe, is_cached=True)
    yield Call("train", [], recipe, is_cached=True)
    yield Call("predict", [model, dev_path])
    yield Call("ask", [model, question.question, question.choices])
    yield Call("evaluate", [model])
    yield Call("report", [model], {"out": directory / "report.html"})
    yield Call("models")
    yield Call("promote", [model])
    yield Call("ensemble", [model, "models:/timed/2"])
    yield Call("submit", [model], {"data": "obqa", "out": directory / "predictions.csv"})
    yield Call("cache", [], {"clear": True})
    yield Call("tune", [], untrained | {"trials": 2}, is_cached=True)
    yield Call("study", ["views"], untrained | cell, is_cached=True)
    yield Call("pretrain", [], untrained | no_images, is_cached=True)


def save_tiny_backbone(directory: Path) -> str:
    from tests.tiny import save_checkpoint

    return save_checkpoint("bert", directory)


def time_commands(data: str, copy_count: int, options: argparse.Namespace) -> None:
    dataset = load_dataset(data)
    cells = {}
    for interface in options.interfaces:
        with use_empty_home() as home:
            (directory := Path(home, "questions")).mkdir()
            write_split(directory / "train.jsonl", dataset.train, copy_count)
            write_split(directory / "dev.jsonl", dataset.dev, copy_count)
            recipe = {"data": directory, "graph": SAMPLE_DIRECTORY / "graph.csv", "name": "timed"}
            if data != "sample":
                with create_executor() as executor:
                    backbone = executor.submit(save_tiny_backbone, Path(home, "tiny")).result()
                recipe.update(graph=options.graph, backbone=backbone, batch_size=64, epochs=options.epochs)
            with INTERFACES[interface]() as measure:
                for call in generate_calls(directory, recipe, dataset.dev[0]):
                    if call.name in (options.commands or [call.name]):
                        times = [measure(call) for _ in range(1 + call.is_cached)]
                        cells.setdefault(call.name, []).append(" / ".join(filter(None, times)))
                        print(data, interface, call.name, times, file=sys.stderr, flush=True)
    sizes = f"{len(dataset.train) * copy_count:,} train and {len(dataset.dev) * copy_count:,} dev"
    title = f"{data}, {sizes}: seconds (and peak GB), cold / warm"
    print_table(title, ["Command", *options.interfaces], [(name, *row) for name, row in cells.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", help="a data set's name, or NAME*COPIES")
    parser.add_argument("--graph", default="conceptnet")
    parser.add_argument("--epochs", type=int, default=0, help="the epochs of `train` on the large inputs")
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=[*INTERFACES])
    parser.add_argument("--commands", nargs="+", help="the only commands to time")
    options = parser.parse_args()
    for data, _, copies in (text.partition("*") for text in options.inputs):
        time_commands(data, int(copies or 1), options)


if __name__ == "__main__":
    main()
