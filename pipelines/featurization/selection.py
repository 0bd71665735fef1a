"""Selects the questions that a recipe trains on."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...features.data.cells import make_row_error
from ...features.data.datasets import DEV_FRACTION, Dataset, load_dataset, split_train_dev
from ...features.data.duplicates import group_duplicates
from ...features.data.questions import MAX_CHARACTERS, Question
from ...features.data.text_files import read_lines
from ...features.graph.adjacency import Adjacency
from ...features.graph.graph import load_graph
from ...features.graph.question_generation import generate_questions
from ...infra.console import get_logger
from ...infra.errors import UserError
from ...infra.files import compute_fingerprint
from ..config.recipe import Recipe

logger = get_logger(__name__)

_MAX_DEV_LINES = 1000
_GENERATED_COUNT = 2000
_MIN_GENERATED_COUNT = 4


class DatasetSelection(NamedTuple):
    full: Dataset
    selected: Dataset  # With only the training questions that are in use.
    leaked_ids: set[str]  # Of the training questions that have a near-duplicate in dev or test.
    duplicate_group_sizes: list[int]


def select_dataset(recipe: Recipe) -> DatasetSelection:
    if recipe.data == "none":
        dataset = _generate_dataset(recipe)
    else:
        dataset = load_dataset(
            recipe.data, answer_format=recipe.answer_format, encoding=recipe.encoding, columns=recipe.columns
        )
    # Test answers must not decide what is trained on.
    held_out = dataset.dev + [replace(question, answer=None) for question in dataset.test]
    groups = group_duplicates(held_out + dataset.train)
    # A group is named by the index of its first question, and the held-out questions come first.
    train_groups = zip(dataset.train, groups[len(held_out) :], strict=True)
    leaked_ids = {question.id for question, group in train_groups if group < len(held_out)}
    train = _select_training_subset([q for q in dataset.train if q.id not in leaked_ids], recipe)
    group_sizes = [size for size in Counter(groups).values() if size > 1]
    return DatasetSelection(dataset, replace(dataset, train=train), leaked_ids, group_sizes)


def _generate_dataset(recipe: Recipe) -> Dataset:
    if recipe.graph == "auto" or not (
        graph := load_graph(recipe.graph, recipe.encoding, recipe.columns, recipe.names)
    ):
        raise UserError("data=none generates its questions from a graph. Give one as graph=FILE")
    questions = generate_questions(graph, Adjacency(graph), _GENERATED_COUNT)
    if len(questions) < _MIN_GENERATED_COUNT:
        raise UserError(
            f"{recipe.graph} is too small to generate questions from. Give labelled ones as data=FILE"
        )
    dev_size = math.ceil(len(questions) * DEV_FRACTION)
    train = questions[dev_size:]
    logger.info(
        f"Generated {len(questions):,} questions from the graph's paths, such as {train[0].question!r}"
    )
    return Dataset("generated", train, questions[:dev_size], [], is_generated=True)


def select_text_lines(recipe: Recipe) -> Dataset:
    """Return the lines of the text file `recipe.data` as questions, for pre-training."""
    path = Path(recipe.data)
    questions = []
    for number, line in enumerate(read_lines(path, encoding=recipe.encoding), 1):
        if len(line) > MAX_CHARACTERS:
            cause = f"it has {len(line):,} characters, and the limit is {MAX_CHARACTERS:,}"
            raise make_row_error(path, number, cause)
        words = line.split()
        # The last third takes the role of the answer, so that both kinds of linked node are trained.
        if boundary := len(words) * 2 // 3:
            answer = " ".join(words[boundary:])
            questions.append(Question(str(number), " ".join(words[:boundary]), (answer, answer), 0))
    train, dev = split_train_dev(questions, path, _MAX_DEV_LINES)
    return Dataset(path.stem, _select_training_subset(train, recipe), dev, [])


def _select_training_subset(questions: list[Question], recipe: Recipe) -> list[Question]:
    """Return `recipe.train_size` of `questions`. A seed's smaller subsets lie within its larger ones.

    They are ordered by a hash of their content. So the first questions are a fair sample, a file's order
    changes nothing, and all seeds share the cache of frozen layers.
    """
    if not questions:
        raise UserError("Every training question is in dev or test too, so none is left to train on")
    size = len(questions) if recipe.train_size == "all" else recipe.train_size
    if size > len(questions):
        raise UserError(f"train_size={size}, but there are only {len(questions):,} training questions")
    hashed = [(compute_fingerprint(q.stem, q.choices, q.answer), q) for q in questions]
    subset = sorted(hashed, key=lambda item: compute_fingerprint(recipe.seed, item[0]))[:size]
    return [question for _, question in sorted(subset, key=lambda item: item[0])]
