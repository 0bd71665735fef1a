"""Measures the path scorer: its accuracy through the commands, its search, and a graph with a large hub."""

import argparse
import csv
import json
import re
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import cache
from itertools import pairwise, product
from operator import eq
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.csv

from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.data.questions import Question
from mvpqa.features.graph.entities import EntityLinker
from mvpqa.features.graph.graph import Graph, load_graph, unpack_pairs
from mvpqa.features.graph.relations import get_relation_words, get_word_stem
from mvpqa.features.retrieval.relation_paths import MAX_CHOICE_LINKS, MAX_STEM_LINKS
from mvpqa.features.retrieval.retriever import Retriever
from mvpqa.infra.settings import get_home_directory

from .report import get_peak_gigabytes, print_ratios, print_table, time_call, use_empty_home
from .synthetic_graphs import SCHEMAS, write_task

# The lookup's model-written keywords for MetaQA. Any other relation has the stems of its own name.
_KEYWORDS = {
    "directed_by": "direct",
    "written_by": "writ|wrote|script|screenplay|author",
    "starred_actors": "star|act|appear",
    "release_year": "when|year|releas|date",
    "has_genre": "genre|type|kind|sort",
    "in_language": "language",
    "has_tags": "about|describ|topic|word|term",
}
_PLAIN_SAMPLE_SIZE = 10


def run_command(*arguments: object) -> tuple[list[dict[str, Any]], float]:
    """Run `mvp` with `arguments` in a new process, and return its JSON records and its seconds."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "mvpqa", *map(str, arguments), "--json", "--quiet"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return [*map(json.loads, output.splitlines())], time.perf_counter() - start


def score_keyword_lookup(graph: Graph, questions: Sequence[Question]) -> float:
    """Choose the choice with a path whose set of relations is nearest to those that keywords name."""
    patterns = [
        _KEYWORDS.get(r) or "|".join(map(get_word_stem, get_relation_words(r))) for r in graph.relations
    ]
    correct_count = 0
    for question, links in zip(questions, Retriever.build(graph).find_links(questions), strict=True):
        text = question.stem.lower().replace(links[0].stem_entities[0].lower(), "")
        named = {index for index, pattern in enumerate(patterns) if re.search(pattern, text)}
        walks = (
            graph.get_step_relations(pair.paths["steps"][pair.paths["rank"] == 0]) >> 1 for pair in links
        )
        costs = [min((len(named ^ ({*row} - {-1})) for row in rows.tolist()), default=99) for rows in walks]
        correct_count += question.is_correct(costs.index(min(costs)))
    return correct_count / len(questions)


def measure_abstention(uri: str, directory: Path, home: str) -> list[float]:
    """Return the accuracy on dev, and three rates for dev with and without its answers.

    They are the share caught at 3% false alarms, and the share caught and of false alarms by `abstained`.
    """
    questions = load_dataset(str(directory)).dev
    with (path := Path(home, "questions.jsonl")).open("w") as file:
        for question in questions:
            distractors = [
                text for index, text in enumerate(question.choices) if not question.is_correct(index)
            ]
            for choices in (question.choices, distractors):
                print(json.dumps({"question": question.question, "choices": choices}), file=file)
    predictions = run_command("predict", uri, path)[0]
    answerable, unanswerable = predictions[::2], predictions[1::2]
    threshold = np.quantile(
        [record["unanswerable_probability"] for record in answerable], 0.97, method="higher"
    )
    return [
        np.mean(
            [
                question.is_correct(record["answer"])
                for question, record in zip(questions, answerable, strict=True)
            ]
        ),
        np.mean([record["unanswerable_probability"] > threshold for record in unanswerable]),
        *(np.mean([record["abstained"] for record in records]) for records in (unanswerable, answerable)),
    ]


def measure_accuracy(options: argparse.Namespace) -> None:
    @cache
    def train_model(*settings: str) -> dict[str, Any]:
        return run_command("train", *settings)[0][0]

    rows = []
    with use_empty_home() as home:
        tasks = dict.fromkeys(sorted(options.metaqa.glob("hop*")), options.metaqa / "kb.txt.gz")
        for name in SCHEMAS:
            write_task(name, directory := Path(home, name))
            tasks[directory] = directory / "graph.csv"
        for directory, graph in tasks.items():
            data, source = f"data={directory}", f"graph={graph}"
            few = (
                train_model(data, source, "train_size=50", f"seed={seed}") for seed in range(options.seeds)
            )
            shares = [
                train_model(data, "graph=none")["dev_accuracy"],
                score_keyword_lookup(load_graph(str(graph)), load_dataset(str(directory)).dev),
                np.mean([result["dev_accuracy"] for result in few]),
                *measure_abstention(train_model(data, source)["model_uri"], directory, home),
                *measure_abstention(train_model("data=none", source)["model_uri"], directory, home),
            ]
            rows.append([directory.name, *(f"{100 * share:.1f}" for share in shares)])
            print(*rows[-1], file=sys.stderr, flush=True)
    rates = "caught at 3%", "caught by the flag", "the flag's false alarms"
    header = ["Task", "No graph", "Keyword lookup", "50 labels", "400 labels", *rates, "No labels", *rates]
    print_table("Dev accuracy and abstention, in percent", header, rows)


def time_commands(options: argparse.Namespace) -> None:
    graph = f"graph={options.metaqa / 'kb.txt.gz'}"
    rows = []
    for data in (*sorted(options.metaqa.glob("hop*-linked")), "none"):
        with use_empty_home():
            [result], seconds = run_command("train", f"data={data}", graph)
            # The update pays for indexing its graph, as it would for a changed one.
            shutil.rmtree(get_home_directory() / "graphs")
            rows.append([Path(data).name, seconds, run_command("update", result["model_uri"], graph)[1]])
    print_table("Seconds, from an empty MVP_HOME", ["data", "mvp train", "mvp update"], rows)


def time_search(options: argparse.Namespace) -> None:
    graph = load_graph(str(options.metaqa / "kb.txt.gz"))
    dataset = load_dataset(str(options.metaqa / "hop3-linked"))
    questions = dataset.train + dataset.dev
    retriever = Retriever.build(graph)
    retriever.find_links(questions[:1])  # Each side's index is built before it is timed.
    reference = nx.MultiDiGraph()
    for (head, tail), relation in zip(
        map(unpack_pairs, graph.endpoints.tolist()), graph.relation_ids.tolist(), strict=True
    ):
        reference.add_edges_from([(head, tail, 2 * relation), (tail, head, 2 * relation + 1)])

    links = []
    times = {"mvpqa": time_call(lambda: links.extend(retriever.find_links(questions)))}
    linker = EntityLinker(graph)
    pairs = [
        [
            (source.concept, target.concept)
            for source in stem[:MAX_STEM_LINKS]
            for target in targets[:MAX_CHOICE_LINKS]
            if source.concept != target.concept
        ]
        for question, stem in zip(questions, linker.link_stems([q.stem for q in questions]), strict=True)
        for targets in linker.link_choices(question.choices)
    ]

    def meet_in_the_middle(source: int, target: int) -> set[tuple[int, ...]]:
        walks = [(source, target)] * reference.has_edge(source, target)
        near_target = set(reference[target]) - {source}
        for first in set(reference[source]) - {target}:
            walks += [(source, first, target)] * (first in near_target)
            walks += (
                (source, first, second, target) for second in near_target.intersection(reference[first])
            )
        return {keys for walk in walks for keys in product(*(reference[a][b] for a, b in pairwise(walk)))}

    def list_simple_paths(source: int, target: int) -> set[tuple[int, ...]]:
        return {
            tuple(key for *_, key in path) for path in nx.all_simple_edge_paths(reference, source, target, 3)
        }

    found = []
    times["networkx, intersecting neighbour sets"] = time_call(
        lambda: found.extend({s for pair in ends for s in meet_in_the_middle(*pair)} for ends in pairs)
    )
    sequences = (
        graph.get_step_relations(pair.paths["steps"]).tolist() for choices in links for pair in choices
    )
    ours = [{tuple(step for step in row if step >= 0) for row in rows} for rows in sequences]
    sample = pairs[:: len(pairs) // _PLAIN_SAMPLE_SIZE]
    seconds = time_call(lambda: [list_simple_paths(*pair) for ends in sample for pair in ends])
    times[f"networkx, all_simple_edge_paths, from {len(sample)} choices"] = seconds * len(pairs) / len(sample)
    print_ratios(f"Paths of up to three hops for {len(questions)} questions. Only mvpqa also links", times)
    print(f"{len(questions) / times['mvpqa']:,.0f} questions a second")
    print(f"Equal sequences for {sum(map(eq, ours, found, strict=True)):,} of {len(ours):,} choices")


def write_hub_task(directory: Path, edge_count: int, hub_degree: int) -> None:
    """Add random edges, and a hub that the questions' entities adjoin, to the task `medicine`."""
    write_task("medicine", directory)
    with (directory / "graph.csv").open(newline="") as file:
        names = sorted({row["head"] for row in csv.DictReader(file)})
    rng = np.random.default_rng(0)
    nodes = pa.array([*names, *(f"compound {index}" for index in range(edge_count // 10))])
    heads, tails = (nodes.take(rng.integers(len(nodes), size=edge_count - hub_degree)) for _ in range(2))
    relations = pa.array(["similar_to", "binds", "cites", "derived_from"]).take(
        rng.integers(4, size=len(heads))
    )
    hub_edges = [nodes[:hub_degree], pa.repeat("instance_of", hub_degree), pa.repeat("drug", hub_degree)]
    with (directory / "graph.csv").open("ab") as file:
        for columns in ([heads, relations, tails], hub_edges):
            pyarrow.csv.write_csv(
                pa.table(columns, ["h", "r", "t"]), file, pyarrow.csv.WriteOptions(include_header=False)
            )


def measure_hub(options: argparse.Namespace) -> None:
    with use_empty_home() as home:
        write_hub_task(directory := Path(home, "hub"), options.edges, options.edges // 20)
        settings = f"data={directory}", f"graph={directory / 'graph.csv'}"
        rows = []
        for name in ("Cold", "With the graph's index"):
            [result], seconds = run_command("train", *settings, f"train_size={400 - len(rows)}")
            rows.append([name, seconds, get_peak_gigabytes(resource.RUSAGE_CHILDREN), result["dev_accuracy"]])
        seconds = run_command(
            "ask", result["model_uri"], "Which drug treats compound 7?", "drug", "compound 9"
        )[1]
    title = f"mvp train on {options.edges:,} edges, a twentieth at one hub. mvp ask takes {seconds:.1f} s"
    print_table(title, ["", "Seconds", "Peak GB so far", "Dev accuracy"], rows)


def main() -> None:
    parts = {
        "accuracy": measure_accuracy,
        "commands": time_commands,
        "search": time_search,
        "hub": measure_hub,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--metaqa", type=Path, help="a directory with kb.txt.gz and the tasks hop*")
    parser.add_argument("--seeds", type=int, default=3, help="the subsets of 50 labels")
    parser.add_argument("--edges", type=int, default=10**7)
    options = parser.parse_args()
    if options.part != "hub" and not options.metaqa:
        parser.error(f"{options.part} needs --metaqa")
    parts[options.part](options)


if __name__ == "__main__":
    main()
