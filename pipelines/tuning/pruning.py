"""Decides with Ray Tune's ASHA which trials continue."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler

from .search_log import TrialRecord

# The best third of the trials continue, after a sixth of their steps and again after half.
_FIRST_RUNG_PERCENT = 16
_REDUCTION_FACTOR = 3


class Pruner:
    def __init__(self, finished: Iterable[TrialRecord]) -> None:
        """Start with the results of an earlier attempt's `finished` trials on the rungs."""
        options = {"max_t": 100, "grace_period": _FIRST_RUNG_PERCENT, "reduction_factor": _REDUCTION_FACTOR}
        self._scheduler = ASHAScheduler("percent", "dev_accuracy", "max", stop_last_trials=False, **options)
        for record in finished:
            for point in record.curve:
                _should_stop(self._scheduler, record.number, point)

    def select_pruned(self, points: Mapping[int, tuple[float, float]]) -> set[int]:
        """Record each trial's percentage of steps and accuracy in `points`, and return those that must stop.

        Trials that share a pass reach a rung together, so each is judged as if it had arrived last.
        """
        pruned = set()
        for number, point in points.items():
            scheduler = deepcopy(self._scheduler)
            for other in points.keys() - {number}:
                _should_stop(scheduler, other, points[other])
            if _should_stop(scheduler, number, point):
                pruned.add(number)
        for number, point in points.items():
            _should_stop(self._scheduler, number, point)
        return pruned


def _should_stop(scheduler: Any, number: int, point: tuple[float, float]) -> bool:
    trial = SimpleNamespace(trial_id=str(number))
    scheduler.on_trial_add(None, trial)
    return (
        scheduler.on_trial_result(None, trial, {"percent": point[0], "dev_accuracy": point[1]})
        == scheduler.STOP
    )
