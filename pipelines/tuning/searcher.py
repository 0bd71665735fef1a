"""Samples each trial's hyperparameters with Optuna."""

import optuna
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from ...infra.console import get_logger
from ..config.search_space import Search
from .search_log import SearchLog, TrialRecord

logger = get_logger(__name__)

_STARTUP_TRIAL_COUNT = 5
_MAX_RESAMPLE_COUNT = 1000


class OptunaSearcher:
    """Suggests an earlier attempt's unfinished trials first. `log` is its only persistent state."""

    def __init__(self, search: Search, log: SearchLog) -> None:
        self._search = search
        self._log = log
        self._pending_records = [trial for trial in log.trials if not trial.is_finished]
        self._running_trials: dict[int, optuna.Trial] = {}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # A resumed search needs another seed, or it would draw the same first trials again.
        seed = (search.base.seed + len(log.trials)) % 2**32
        sampler = TPESampler(seed=seed, n_startup_trials=_STARTUP_TRIAL_COUNT)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._random_study = optuna.create_study(sampler=RandomSampler(seed))
        self._study.add_trials(
            create_trial(params=trial.params, distributions=search.space, value=trial.ranking_key[0])
            for trial in log.trials
            if trial.is_finished
        )
        pending_params = [trial.params for trial in self._pending_records]
        for params in pending_params if log.trials else [search.get_initial_values()]:
            self._study.enqueue_trial(params)

    def suggest(self) -> TrialRecord | None:
        """Return the next trial's record, or None if the search space has no other."""
        trial = self._study.ask(self._search.space) if self._pending_records else self._ask_untried()
        if not trial:
            logger.info(f"The search space has only {len(self._log.trials)} distinct trials")
            return None
        record = self._pending_records.pop(0) if self._pending_records else self._log.add_trial(trial.params)
        self._running_trials[record.number] = trial
        return record

    def _ask_untried(self) -> optuna.Trial | None:
        """Return a trial with untried parameters, or None. A repeat would only give the same result."""
        space = self._search.space
        tried_params = [trial.params for trial in self._log.trials]
        if (trial := self._study.ask(space)).params not in tried_params:
            return trial
        self._study.tell(trial, state=TrialState.FAIL)
        for _ in range(_MAX_RESAMPLE_COUNT):
            if (params := self._random_study.ask(space).params) not in tried_params:
                self._study.enqueue_trial(params)
                return self._study.ask(space)
        return None

    def tell(self, record: TrialRecord) -> None:
        trial = self._running_trials.pop(record.number)
        if record.is_finished:
            self._study.tell(trial, record.ranking_key[0])
        else:
            self._study.tell(trial, state=TrialState.FAIL)
