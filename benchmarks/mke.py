"""MKE's benchmarks: subgraphs against networkx, the time of each stage, and ablations on the sample."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pkgutil import resolve_name
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.data.mke_sample import TASKS
from mvpqa.features.graph.graph import load_graph
from mvpqa.features.mke.subgraphs import SubgraphFinder
from mvpqa.pipelines.cli.formatting import parse_recipe
from mvpqa.pipelines.inference.versions import load_records
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.train import train
from tests.features.mke.reference import ReferenceFinder, to_reference_format

from .report import print_ratios, print_table, time_call, use_empty_home
from .training import prepare_data

_STAGE_FUNCTIONS = {
    "Keywords": "pipelines.featurization.mke.builder.find_keywords",
    "Reading images": "pipelines.featurization.mke.acquisition._inspect_images",
    "Captions and scene graphs": "pipelines.featurization.mke.annotator.ImageAnnotator.__call__",
    "Encoding images, captions and scenes": "pipelines.featurization.mke.builder.encode_resources",
    "Encoding names": "models.mke.text_encoder.TextEncoder.__call__",
    "Subgraphs": "pipelines.featurization.mke.retriever.MkeRetriever.build_rows",
    "Validation": "features.store.validation.run_suites",
    "Reading from Feast": "features.store.feast_view.FeastView.get",
}


def time_subgraphs(arguments: Sequence[str]) -> None:
    """Time both finders with the same linker and random unit vectors, after each has built its index."""
    settings = parse_recipe(arguments, {})[1]
    graph = load_graph(settings["graph"])
    assert graph
    questions = load_dataset(settings.get("data", "csqa")).dev
    stems = [question.stem for question in questions]
    choices = [choice for question in questions for choice in question.choices]
    stem_indices = np.repeat(np.arange(len(questions)), [len(question.choices) for question in questions])
    rows = {text: row for row, text in enumerate([*graph.concepts.to_pylist(), *stems, *choices])}
    vectors = np.random.default_rng(0).standard_normal((max(rows.values()) + 1, 384), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    capacities = np.full(len(choices), 200)
    inputs = stems, choices, stem_indices, capacities, lambda texts: vectors[[rows[text] for text in texts]]
    graph.linker.link(stems + choices)  # Loads the lemmatiser's dictionary.
    results = []
    times = {
        name: time_call(lambda finder=finder: results.append(finder.find_subgraphs(*inputs)))
        for name, finder in (("mvpqa", SubgraphFinder(graph)), ("networkx", ReferenceFinder(graph)))
    }
    actual, expected = results
    assert to_reference_format(actual, len(choices)) == expected
    nodes, edges = (fmean(map(len, column)) for column in zip(*expected, strict=True))
    print_ratios(f"{len(choices):,} equal subgraphs, mean {nodes:.0f} nodes and {edges:.0f} edges", times)


def time_stages(arguments: Sequence[str]) -> None:
    """Time each stage without the stages that it calls, except that an encoding stage includes them."""
    name, settings = parse_recipe(arguments, {}, "mke-sample")
    durations = defaultdict(float)
    stack = ["All else"]

    def add_timer(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def time_call(*args: Any, **kwargs: Any) -> Any:
            stack.append(stack[-1] if stack[-1].startswith("Encoding") else stage)
            start_time = time.perf_counter()
            result = function(*args, **kwargs)
            duration = time.perf_counter() - start_time
            durations[stack.pop()] += duration
            durations[stack[-1]] -= duration
            return result

        return time_call

    with use_empty_home(), ExitStack() as patches:
        for stage, path in _STAGE_FUNCTIONS.items():
            patches.enter_context(patch(f"mvpqa.{path}", add_timer(stage, resolve_name(f"mvpqa.{path}"))))
        recipe = load_recipe(name, **settings)
        columns = []
        for _ in ("cold", "warm"):
            durations.clear()
            total = time_call(lambda: prepare_data(recipe))
            columns.append(durations | {"All else": total + durations["All else"], "In all": total})
    stages = [*_STAGE_FUNCTIONS, "All else", "In all"]
    rows = [[stage, *(f"{column[stage]:.1f}" for column in columns)] for stage in stages]
    print_table(f"From files to the model's input, for {recipe.name}", ["Seconds", "Cold", "Again"], rows)


def run_ablations(arguments: Sequence[str]) -> None:
    settings = {"path_scorer": False} | parse_recipe(arguments, {})[1]  # Only MKE may read the graph.
    variants = {
        "Everything": {},
        "No image": {"modalities": "caption+scene"},
        "No caption": {"modalities": "image+scene"},
        "No scene graph": {"modalities": "image+caption"},
        "No subgraph": {"max_nodes": 0},
    }
    rows = []
    with use_empty_home():
        for name, overrides in variants.items():
            records = load_records(train("mke-sample", **settings | overrides)["run_id"], "dev") or []
            is_correct = {record["id"]: record["answer"] == record["label"] for record in records}
            groups = ([is_correct[key] for key in is_correct if key.startswith(task)] for task in TASKS)
            rows.append([name, *(f"{100 * fmean(group):.1f}" for group in groups)])
    print_table("Dev accuracy, by where the answer lies", ["The model reads", *TASKS], rows)


def main() -> None:
    parts = {"subgraphs": time_subgraphs, "stages": time_stages, "proof": run_ablations}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("settings", nargs="*", help="[RECIPE] KEY=VALUE ...")
    options = parser.parse_args()
    parts[options.part](options.settings)


if __name__ == "__main__":
    main()
