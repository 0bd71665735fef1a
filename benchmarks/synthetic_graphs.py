"""Writes a graph of invented names and its four-choice questions.

    python -m benchmarks.synthetic_graphs medicine|company|music DIRECTORY

Each distractor is of the answer's type and, wherever there are enough, within three hops of the question.
"""

import csv
import random
import re
import sys
from collections import defaultdict
from pathlib import Path

import yaml

SCHEMAS = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
_SYLLABLES = [
    consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in ("a", "e", "i", "o", "ur", "en")
]
_NAME_FORMS = ("{} {}", "{} {}", "{}", "{} O'{}", "{}-{}", "{} {number}", "The {} of {}", "St. {}")


def write_task(name: str, directory: Path, sizes: tuple[int, int] = (400, 300), scale: float = 1) -> None:
    """Write graph.csv, and train.csv and dev.csv with `sizes` questions. `scale` multiplies the nodes."""
    schema = SCHEMAS[name]
    rng = random.Random(name)
    type_by_node: dict[str, str] = {}
    for node_type, count in schema["types"].items():
        total = len(type_by_node) + max(round(count * scale), 8)
        while len(type_by_node) < total:
            words = ("".join(rng.choices(_SYLLABLES, k=3)).title() for _ in range(2))
            type_by_node.setdefault(
                rng.choice(_NAME_FORMS).format(*words, number=rng.randrange(99)), node_type
            )
    nodes = {kind: [node for node in type_by_node if type_by_node[node] == kind] for kind in schema["types"]}
    edges = [
        (head, relation, tail)
        for relation, (head_type, tail_type, count) in schema["relations"].items()
        for head in nodes[head_type]
        for tail in rng.sample(nodes[tail_type], count)
        if head != tail
    ]
    neighbours = defaultdict(lambda: defaultdict(list))
    for head, relation, tail in edges:
        neighbours[head][relation].append(tail)
        neighbours[tail][f"~{relation}"].append(head)

    step_pattern = "~?(?:" + "|".join(schema["relations"]) + ")"
    rows = {}
    while len(rows) < sum(sizes):
        path, templates = rng.choice([*schema["paths"].items()])
        steps = re.findall(step_pattern, path)
        source = rng.choice(nodes[schema["relations"][steps[0].lstrip("~")][steps[0][0] == "~"]])
        ends = {source}
        for step in steps:
            ends = {end for node in ends for end in neighbours[node].get(step, ())} - {source}
        if not ends:
            continue
        choices = [rng.choice(sorted(ends))]
        candidates = set(nodes[type_by_node[choices[0]]]) - ends - {source}
        frontier = {source}
        for hop in range(4):
            frontier = {end for node in frontier for group in neighbours[node].values() for end in group}
            nearby = sorted((candidates & frontier if hop < 3 else candidates) - {*choices})
            choices += rng.sample(nearby, min(len(nearby), 4 - len(choices), 3 if hop > 1 else 1))
        if len(choices) == 4:
            shuffled = rng.sample(choices, 4)
            answer = "ABCD"[shuffled.index(choices[0])]
            rows[source, path] = rng.choice(templates).format(source), *shuffled, answer, len(steps)

    header = "question", "A", "B", "C", "D", "answer", "hops"
    questions = rng.sample([*rows.values()], len(rows))
    tables = {
        "graph": [("head", "relation", "tail"), *edges],
        "train": [header, *questions[: sizes[0]]],
        "dev": [header, *questions[sizes[0] :]],
    }
    directory.mkdir(parents=True, exist_ok=True)
    for stem, table in tables.items():
        with (directory / f"{stem}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(table)


if __name__ == "__main__":
    write_task(sys.argv[1], Path(sys.argv[2]))
