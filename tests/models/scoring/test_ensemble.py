import numpy as np
import pytest

from mvpqa.models.scoring.ensemble import (
    Combination,
    compute_agreement,
    cross_validate_combination,
    stack_probabilities,
)

PROBABILITIES = stack_probabilities(
    [[[0.6, 0.4], [0.5, 0.3, 0.2]], [[0.6, 0.4], [0.1, 0.8, 0.1]], [[0.0, 1.0], [0.3, 0.3, 0.4]]]
)


def apply_softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)


def sample_calibrated_probabilities(rng, labels, strength=1.0):
    """Return the posterior probabilities of `labels` given a noisy signal scaled by `strength`."""
    return apply_softmax(strength * (strength * np.eye(4)[labels] + rng.normal(size=(len(labels), 4))))


def test_mean_vote_and_agreement_match_known_values():
    mean = Combination.fit("mean", PROBABILITIES, np.array([0, 1]))(PROBABILITIES)
    vote = Combination.fit("vote", PROBABILITIES, np.array([0, 1]))(PROBABILITIES)
    assert mean == pytest.approx(np.array([[0.4, 0.6, 0], [0.3, 1.4 / 3, 0.7 / 3]]))
    assert vote[0] == pytest.approx([2.4 / 4, 1.6 / 4, 0])
    assert vote.argmax(1).tolist() == [0, 1]  # The majority, and then the mean of a three-way tie.
    assert compute_agreement(PROBABILITIES) == pytest.approx(1 / 6)


def test_weighted_calibrates_members_and_gives_noise_zero_weight():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=4000)
    calibrated = sample_calibrated_probabilities(rng, labels, 1.5)
    overconfident = apply_softmax(4 * np.log(sample_calibrated_probabilities(rng, labels, 1.5)))
    members = np.stack([calibrated, overconfident, apply_softmax(3 * rng.normal(size=(4000, 4)))])
    combination = Combination.fit("weighted", members, labels)
    assert combination.temperatures[:2] == pytest.approx([1, 4], rel=0.1)
    assert combination.weights == pytest.approx([0.5, 0.5, 0], abs=0.06)
    assert combination.weights[2] == 0
    assert combination.select_members([0, 1])(members[:2]) == pytest.approx(combination(members))


def test_cross_validation_does_not_leak_a_questions_label():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=30)
    members = np.stack([sample_calibrated_probabilities(rng, labels) for _ in range(5)])
    changed_labels = labels.copy()
    changed_labels[7] = (changed_labels[7] + 1) % 4
    before = cross_validate_combination("weighted", members, labels)
    after = cross_validate_combination("weighted", members, changed_labels)
    assert (before[7] == after[7]).all()
    assert not np.allclose(before, after)


def test_cross_validation_handles_padded_choices_and_a_single_question():
    for method in ("weighted", "mean", "vote"):
        assert cross_validate_combination(method, PROBABILITIES, np.array([0, 1]))[0, 2] == 0
        assert cross_validate_combination(method, PROBABILITIES[:, :1], np.array([0])).sum() == pytest.approx(
            1
        )
