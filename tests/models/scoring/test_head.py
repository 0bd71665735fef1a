import math

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import logsumexp

from mvpqa.models.scoring.head import PENALTIES, LinearHead, cross_validate_head


def build_dataset(signal, question_count=200, feature_count=12):
    torch.manual_seed(0)
    features = torch.randn(question_count, 4, feature_count)
    labels = torch.randint(3, (question_count,))
    features[range(question_count), labels, 0] += signal
    features[::3, 3] = math.nan  # A third of the questions have three choices.
    return features * torch.logspace(-1, 1, feature_count) + 5, labels


def test_fitted_weights_match_scipys_optimum():
    features, labels = build_dataset(1.0)
    head = LinearHead(12)
    head.fit(features, labels, penalty=30.0)
    standardised = ((features - features.nanmean(1, keepdim=True)) / head.scale).double().numpy()
    assert np.nanstd(standardised, axis=(0, 1)) == pytest.approx(1, abs=1e-4)

    def compute_loss(weight):
        scores = np.nan_to_num(standardised @ weight, nan=-np.inf)
        return (logsumexp(scores, axis=1) - scores[range(200), labels]).sum() + 15 * weight @ weight

    assert head.weight.detach().numpy() == pytest.approx(minimize(compute_loss, np.zeros(12)).x, abs=2e-3)


def test_cross_validation_distinguishes_signal_from_noise():
    signal = cross_validate_head(*build_dataset(3.0))
    noise = cross_validate_head(*build_dataset(0.0, feature_count=400))
    assert (signal.penalty, noise.penalty) == (min(PENALTIES), max(PENALTIES))
    assert signal.accuracy > 0.9
    assert noise.accuracy < 0.4  # With 400 features, the training accuracy is perfect.


def test_one_question_and_a_constant_feature_give_finite_weights():
    features, labels = build_dataset(1.0, question_count=1)
    features[:, :3, 1] = 7.0
    head = LinearHead(12)
    head.fit(features, labels, cross_validate_head(features, labels).penalty)
    assert head(features[0, :3]).argmax() == labels[0]
    assert head.weight.isfinite().all()
