from mvpqa.features.data.questions import Question
from mvpqa.pipelines.evaluation.selective import SelectiveAccuracy
from mvpqa.pipelines.inference.answer import Answer
from mvpqa.pipelines.path_scoring.evidence import GraphEvidence


def build_answer(probability, unanswerable_probability):
    evidence = GraphEvidence([0, 0], [(), ()], unanswerable_probability, unanswerable_probability > 0.5)
    return Answer(
        Question("q", "Why?", ("x", "y"), 0), [probability, 1 - probability], [], graph_evidence=evidence
    )


def test_curve_adds_the_least_certain_questions_last():
    answers = [build_answer(0.01, 0.9), build_answer(0.4, 0), build_answer(0.9, 0.1), build_answer(0.8, 0)]
    curve = [[0.25, 1], [0.5, 1], [0.75, 2 / 3], [1, 0.5]]
    assert SelectiveAccuracy.from_answers(answers) == (0.75, 2 / 3, curve)
    assert str(SelectiveAccuracy.from_answers(answers[:1])) == "It abstains on every question"
