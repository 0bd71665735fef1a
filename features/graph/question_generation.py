"""Generates labelled questions from a graph's own paths."""

import random
from typing import NamedTuple

import numpy as np

from ..data.questions import MAX_CHARACTERS, Question
from .adjacency import Adjacency
from .graph import Graph, unpack_pairs
from .linking import MAX_CONCEPT_WORDS
from .question_templates import write_question

_CHOICE_COUNT = 4
_PATH_LENGTHS = (1, 1, 2, 2, 3)
_ATTEMPTS_PER_QUESTION = 2
_DISTRACTOR_WALKS = 8
# A step draws this many edges and then one of their relations, so that rare relations are asked about too.
_EDGE_DRAWS = 6
# People rarely ask a question with more answers than this.
_MAX_FAN_OUT = 100


class _Walk(NamedTuple):
    source: int
    relations: tuple[int, ...]  # Twice the relation's id, plus 1 if the step is reversed.
    target: int


class _Walker:
    def __init__(self, graph: Graph, adjacency: Adjacency, rng: random.Random) -> None:
        self._graph = graph
        self._adjacency = adjacency
        self._rng = rng
        self._edges_by_relation = np.argsort(graph.relation_ids, kind="stable")
        self._relation_offsets = [0, *np.bincount(graph.relation_ids).cumsum().tolist()]

    def draw_end(self, relation: int) -> int:
        """Return the end of a random step with the directed `relation`."""
        start, stop = self._relation_offsets[relation // 2 : relation // 2 + 2]
        head, tail = unpack_pairs(
            self._graph.endpoints[self._edges_by_relation[self._rng.randrange(start, stop)]]
        )
        return int(head if relation & 1 else tail)

    def draw_walk(self, source: int, length: int, first_relation: int = -1) -> _Walk | None:
        """Return a walk of up to `length` steps from `source` that avoids hubs and repeats no concept."""
        adjacency = self._adjacency
        concepts = [source]
        relations: list[int] = []
        while len(relations) < length:
            start, stop = adjacency.offsets[concepts[-1] : concepts[-1] + 2].tolist()
            if (
                relations
                and stop - start > _MAX_FAN_OUT
                and self._rng.random() > _MAX_FAN_OUT / (stop - start)
            ):
                break
            ends = {}
            for entry in self._rng.sample(range(start, stop), min(stop - start, _EDGE_DRAWS)):
                step = adjacency.steps.item(entry)
                if (end := unpack_pairs(adjacency.keys.item(entry))[1]) not in concepts:
                    ends[self._graph.relation_ids.item(step >> 1) * 2 + (step & 1)] = end
            if not ends:
                break
            is_given = not relations and first_relation in ends
            relations.append(first_relation if is_given else self._rng.choice([*ends]))
            concepts.append(ends[relations[-1]])
        return _Walk(source, tuple(relations), concepts[-1]) if relations else None


def generate_questions(graph: Graph, adjacency: Adjacency, count: int) -> list[Question]:
    """Return up to `count` different questions. Distractors end other paths from the same concept."""
    rng = random.Random(0)
    walker = _Walker(graph, adjacency, rng)
    candidates: dict[tuple[int, tuple[int, ...]], tuple[_Walk, list[int]]] = {}
    for _ in range(count * _ATTEMPTS_PER_QUESTION):
        relation = rng.randrange(2 * len(graph.relations))
        walk = walker.draw_walk(walker.draw_end(relation ^ 1), rng.choice(_PATH_LENGTHS), relation)
        if not walk or (walk.source, walk.relations) in candidates:
            continue
        others = [walker.draw_walk(walk.source, rng.randint(1, 3)) for _ in range(_DISTRACTOR_WALKS)]
        ends = [other.target for other in others if other]
        ends.insert(rng.randrange(len(ends) + 1), walker.draw_end(walk.relations[-1]))
        ends += [walker.draw_end(rng.randrange(2 * len(graph.relations))) for _ in range(_CHOICE_COUNT)]
        distractors = [end for end in dict.fromkeys(ends) if end not in (walk.source, walk.target)]
        candidates[walk.source, walk.relations] = walk, distractors
        if len(candidates) == count:
            break

    other_answers = _find_other_answers(graph, adjacency, [*candidates.values()])
    questions = []
    for index, (walk, ends) in enumerate(candidates.values()):
        distractors = [end for end in ends if (index, end) not in other_answers][: _CHOICE_COUNT - 1]
        source, *names = graph.concepts.take([walk.source, walk.target, *distractors]).to_pylist()
        if distractors and all(map(_is_linkable, (source, *names))):
            path = [(graph.relations[relation // 2], bool(relation & 1)) for relation in walk.relations]
            # People capitalise names, or do not.
            text = write_question(path, source.title() if source.islower() and index % 2 else source, rng)
            choices = tuple(rng.sample(names, len(names)))
            questions.append(Question(f"generated-{index + 1}", text, choices, choices.index(names[0])))
    return questions


def _is_linkable(name: str) -> bool:
    return len(name.split()) <= MAX_CONCEPT_WORDS and len(name) < MAX_CHARACTERS // 2


def _find_other_answers(
    graph: Graph, adjacency: Adjacency, candidates: list[tuple[_Walk, list[int]]]
) -> set[tuple[int, int]]:
    """Return the (candidate index, distractor) pairs that the candidate's own relation sequence reaches."""
    answers = set()
    for length in set(_PATH_LENGTHS):
        rows = [
            (index, walk.source, end, *walk.relations)
            for index, (walk, ends) in enumerate(candidates)
            if len(walk.relations) == length
            for end in ends
        ]
        table = np.array(rows, dtype=np.int64).reshape(-1, 3 + length)
        for pair_index, steps in adjacency.find_walks(table[:, 1], table[:, 2], length):
            is_same = (graph.get_step_relations(steps) == table[pair_index, 3:]).all(1)
            answers.update(map(tuple, table[pair_index[is_same]][:, [0, 2]].tolist()))
    return answers
