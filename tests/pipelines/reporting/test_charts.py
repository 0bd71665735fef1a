import pytest

from mvpqa.features.data.questions import Question
from mvpqa.pipelines.inference.answer import Answer
from mvpqa.pipelines.reporting.charts import Calibration


def test_calibration_error_is_the_weighted_gap_of_the_bins():
    predictions = [([0.52, 0.48], 0), ([0.58, 0.42], 1), ([0.0, 1.0], 1), ([0.9, 0.1], 1), ([0.95, 0.05], 0)]
    answers = [Answer(Question("q", "?", ("a", "b"), label), row, []) for row, label in predictions]
    assert Calibration.from_answers(answers).error == pytest.approx((2 * 0.05 + 3 * (0.95 - 2 / 3)) / 5)
