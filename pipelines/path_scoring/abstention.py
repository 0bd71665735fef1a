"""Estimates, from the best choice's path score, the probability that the graph supports no choice."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

# Where the graph tells nothing, this is the estimate. It is below 0.5, so the model then never abstains.
_PRIOR = 0.25
_MAX_FALSE_ALARM_RATE = 0.02
_MIN_SUPPORTED_SHARE = 0.75
_SLOPE_PENALTY = 1.0


@dataclass(frozen=True)
class Abstention:
    intercept: float
    slope: float
    threshold: float  # The model abstains above this probability.

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray) -> Abstention:
        """Fit to the out-of-fold `scores`, and to copies of them without the choices at `labels`."""
        from scipy.optimize import minimize  # A prediction need not wait for this import.

        # To abstain where the answer has no path is no false alarm, unless that is so for many questions.
        is_supported = scores[np.arange(len(labels)), labels] > 0
        if is_supported.mean() >= _MIN_SUPPORTED_SHARE:
            scores = scores[is_supported]
            labels = labels[is_supported]
        answerable = scores.max(1)
        unanswerable = np.where(np.arange(scores.shape[1]) == labels[:, None], -np.inf, scores).max(1)

        def compute_loss(parameters: np.ndarray) -> float:
            intercept, slope = parameters
            misses = np.logaddexp(0, slope * unanswerable - intercept).sum()
            false_alarms = np.logaddexp(0, intercept - slope * answerable).sum()
            return _PRIOR * misses + (1 - _PRIOR) * false_alarms + _SLOPE_PENALTY * slope**2 / 2

        intercept, slope = minimize(
            compute_loss, [logit(_PRIOR), 0], bounds=[(None, None), (0, None)]
        ).x.tolist()
        quantile = np.quantile(expit(intercept - slope * answerable), 1 - _MAX_FALSE_ALARM_RATE)
        return cls(intercept, slope, max(float(quantile), 0.5))

    def estimate_probabilities(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.intercept - self.slope * scores.max(1))
