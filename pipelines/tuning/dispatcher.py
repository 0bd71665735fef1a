"""Assigns a search's trials to its workers, and ends each trial as its results require."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...infra.console import get_logger
from ...infra.errors import UserError
from ..config.search_space import Search
from ..evaluation.metrics import Accuracy
from .pruning import Pruner
from .resources import WorkerPlan
from .search_log import SearchLog, TrialOutcome, TrialRecord
from .searcher import OptunaSearcher

logger = get_logger(__name__)

_MAX_RESTARTS = 3  # A trial restarts when its process or its node dies.


class Dispatcher:
    def __init__(self, search: Search, log: SearchLog, plan: WorkerPlan, zero_accuracy: Accuracy) -> None:
        self._search = search
        self._log = log
        self._plan = plan
        self._zero_accuracy = zero_accuracy
        finished = [trial for trial in log.trials if trial.is_finished]
        self._searcher = OptunaSearcher(search, log)
        self._pruner = Pruner(finished)
        self._unsampled_count = search.settings.trials - len(finished)
        self._orphans: list[TrialRecord] = []  # Their workers died.
        self._workers: dict[str, dict[int, dict[str, Any]]] = {}  # Each one's trial configs, by number.
        self._failed_start_count = 0
        self._restart_counts = Counter[int]()  # In this attempt.

    @property
    def is_finished(self) -> bool:
        return not (self._unassigned_count or self._workers)

    @property
    def _unassigned_count(self) -> int:
        return self._unsampled_count + len(self._orphans)

    def add_worker(self, worker_id: str) -> bool:
        """Register `worker_id` and return True, if another worker would have a device and a trial."""
        idle_count = sum(not trials for trials in self._workers.values())
        if (
            self._unassigned_count <= idle_count
            or len(self._workers) >= self._plan.count_requestable_workers()
        ):
            return False
        self._workers[worker_id] = {}
        return True

    def assign_trials(self, worker_id: str, capacity: int) -> dict[int, dict[str, Any]]:
        """Fill the free slots of `worker_id`, whose memory holds `capacity` trials. Return its configs."""
        trials = self._workers[worker_id]
        # No device stays idle while another has several trials.
        open_count = self._unassigned_count + sum(map(len, self._workers.values()))
        slot_count = min(
            self._plan.trials_per_worker or capacity, math.ceil(open_count / self._plan.count_workers())
        )
        while len(trials) < slot_count and (record := self._take_trial()):
            recipe = self._search.build_recipe(record.params)
            self._log.start_trial(record, recipe)
            checkpoint = str(self._log.get_checkpoint_path(record))
            trials[record.number] = {"recipe": recipe.model_dump(), "checkpoint": checkpoint}
        return trials

    def record_results(self, worker_id: str, results: Mapping[int, dict[str, Any]]) -> None:
        """Log `results`, by trial number, and release the trials that have ended or are pruned."""
        points = {n: (r["percent"], r["dev_accuracy"]) for n, r in results.items() if "points" in r}
        pruned = self._pruner.select_pruned(points)
        for number, result in results.items():
            record = self._log.trials[number]
            if "points" in result:
                self._log.log_result(record, result)
            if "error" in result:
                self._end_trial(record, "failed", result["error"])
            elif "lost_worker" in result:
                self._count_restart(record, result["lost_worker"])
            elif result["completed"] or number in pruned:
                self._end_trial(record, "completed" if result["completed"] else "pruned")
            if record.outcome != "running":
                del self._workers[worker_id][number]

    def remove_worker(self, worker_id: str, error: str = "") -> None:
        """Forget `worker_id`. If it died with `error`, its trials wait for another worker."""
        trials = self._workers.pop(worker_id)
        self._failed_start_count += bool(error and not trials)
        if self._failed_start_count > _MAX_RESTARTS:
            raise UserError(f"Ray's workers cannot start: {error.strip().splitlines()[-1]}")
        for record in (self._log.trials[number] for number in trials):
            self._count_restart(record, error)
            if record.outcome == "running":
                self._orphans.append(record)

    def _take_trial(self) -> TrialRecord | None:
        if self._orphans:
            return self._orphans.pop(0)
        record = self._searcher.suggest() if self._unsampled_count else None
        self._unsampled_count = self._unsampled_count - 1 if record else 0
        return record

    def _count_restart(self, record: TrialRecord, error: str) -> None:
        self._restart_counts[record.number] += 1
        if self._restart_counts[record.number] > _MAX_RESTARTS:
            self._end_trial(record, "failed", f"{error}\nIts process died, or could not start")
        else:
            self._log.log_restart(record)

    def _end_trial(self, record: TrialRecord, outcome: TrialOutcome, error: str = "") -> None:
        self._log.end_trial(record, outcome, error)
        self._searcher.tell(record)
        question_count = self._zero_accuracy.question_count
        correct_count = round(record.ranking_key[0] * question_count) if record.curve else 0
        result = record.error or f"dev accuracy {replace(self._zero_accuracy, correct_count=correct_count)}"
        params = (f"{k}={v:.2g}" if isinstance(v, float) else f"{k}={v}" for k, v in record.params.items())
        log_message = logger.warning if outcome == "failed" else logger.info
        log_message(f"Trial {record.number} ({' '.join(params)}) {outcome}: {result}")
