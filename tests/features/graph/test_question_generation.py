from unittest.mock import patch

import pytest
from hypothesis import given

from mvpqa.features.graph.adjacency import Adjacency
from mvpqa.features.graph.question_generation import generate_questions
from tests.features.graphs import RANDOM_GRAPHS, build_graph, list_relation_sequences


@given(RANDOM_GRAPHS)
def test_only_the_answer_is_at_the_end_of_the_path(graph):
    with patch(
        "mvpqa.features.graph.question_generation.write_question", lambda *arguments: repr(arguments[:2])
    ):
        questions = generate_questions(graph, Adjacency(graph), 10)
    assert len({question.question.lower() for question in questions}) == len(questions)
    for question in questions:
        path, source = eval(question.question)
        is_reached = [
            tuple(path) in list_relation_sequences(graph, source.lower(), c) for c in question.choices
        ]
        assert is_reached == [index == question.answer for index in range(len(is_reached))]


@pytest.mark.parametrize(
    "relation", ["madeBy", "is_a", "capital of", "has_colour", "{x}", "P31", "→", "is", "has"]
)
def test_any_relation_name_gives_repeatable_questions(relation):
    graph = build_graph(*(f"{{n{index}}}|{relation}|m{index % 5}" for index in range(20)))
    questions = generate_questions(graph, Adjacency(graph), 30)
    assert len(questions) > 20
    assert questions == generate_questions(graph, Adjacency(graph), 30)
