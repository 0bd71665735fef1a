import pytest
from scipy.stats import binomtest

from mvpqa.pipelines.evaluation.metrics import Accuracy, Comparison, compute_mean_gain


def test_duplicate_questions_do_not_narrow_an_interval():
    groups = [0, 1, 2, 3] * 10
    accuracy = Accuracy.from_probabilities([[1, 0]] * 40, [0, 0, 0, 1] * 10, groups)
    assert accuracy.interval == pytest.approx(Accuracy(3, 4, 0.5).interval)
    outcomes = [True, True, False, True]
    other_outcomes = [False, False, True, True]
    assert Comparison.from_outcomes(outcomes * 10, other_outcomes * 10, groups) == Comparison(2, 1, 4)
    assert compute_mean_gain([outcomes * 10], [other_outcomes * 10], groups) == pytest.approx(
        compute_mean_gain([outcomes], [other_outcomes])
    )


@pytest.mark.parametrize(("correct_count", "question_count"), [(0, 5), (1, 1), (57, 80), (520, 1221)])
def test_accuracy_interval_equals_scipys_wilson_interval(correct_count, question_count):
    expected = binomtest(correct_count, question_count).proportion_ci(method="wilson")
    assert Accuracy(correct_count, question_count, 0.2).interval == pytest.approx(tuple(expected), abs=1e-6)


def test_ties_go_to_the_first_choice_and_chance_is_flagged():
    accuracy = Accuracy.from_probabilities([[0.5, 0.5], [0.1, 0.4, 0.4, 0.1]], [0, 2])
    assert accuracy == Accuracy(1, 2, 0.375)
    assert "not clearly above chance (37.5%)" in str(accuracy)
    assert str(Accuracy(57, 80, 0.25)) == "71.2% (95% interval 60.5% to 80.0%, 80 questions)"


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (4, 0), (30, 18), (0, 7), (400, 350)])
def test_p_value_equals_scipys_exact_binomial_test(wins, losses):
    outcomes = [True] * wins + [False] * losses + [True, False] * 20
    comparison = Comparison.from_outcomes(outcomes, [False] * wins + [True] * losses + [True, False] * 20)
    assert comparison.p_value == pytest.approx(binomtest(wins, wins + losses, alternative="greater").pvalue)
    assert (
        comparison.interval[0] < comparison.gain == (wins - losses) / len(outcomes) < comparison.interval[1]
    )


def test_equal_models_show_no_gain():
    comparison = Comparison.from_outcomes([True, False] * 49, [True, False] * 49)
    assert (comparison.p_value, str(comparison)) == (1, "+0.0 points (95% interval -2.0 to +2.0)")


def test_repeated_seeds_do_not_narrow_the_gain_interval():
    outcomes = [True, True, False, True, False]
    other_outcomes = [False, True, False, False, True]
    comparison = Comparison.from_outcomes(outcomes, other_outcomes)
    assert compute_mean_gain([outcomes] * 3, [other_outcomes] * 3) == pytest.approx(
        [comparison.gain, *comparison.interval]
    )
    assert compute_mean_gain([outcomes, other_outcomes], [other_outcomes, other_outcomes])[
        0
    ] == pytest.approx(comparison.gain / 2)
