"""The Ray actor that holds one device, and runs the trials that the search assigns to it.

This module imports no heavy library, so that the actor can call `configure_imports` first.
"""

import os
from typing import TYPE_CHECKING, Any

from ray import tune

from ...infra.process import configure_imports

if TYPE_CHECKING:
    from .trial_runner import TrialRunner


class TrialWorker(tune.Trainable):
    """Its config holds the `resources` of one device, and whether its trials `use_ray_train`."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        # Ray Train schedules its workers itself, and would starve if this actor also reserved a CPU.
        bundle: Any = {"CPU": 0, "memory": 1} if config["use_ray_train"] else config["resources"]
        return tune.PlacementGroupFactory([bundle])

    def setup(self, config: dict[str, Any], environment: dict[str, str]) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        os.environ.update(environment)
        configure_imports()
        self._trials: dict[int, dict[str, Any]] = {}
        self._runner: TrialRunner | None = None

    def assign(self, trials: dict[int, dict[str, Any]]) -> None:
        """Run `trials`, by their numbers, from the next step on, and drop any others."""
        self._trials = trials

    def step(self) -> dict[str, Any]:
        if not self._trials:
            return {"done": True, "results": [], "capacity": 0}
        from .trial_runner import TrialRunner

        self._runner = self._runner or TrialRunner(self.config["resources"], self.config["use_ray_train"])
        # A list, since Ray Tune flattens a nested dictionary and needs its keys to be strings.
        return {"results": [*self._runner.advance(self._trials).items()], "capacity": self._runner.capacity}

    def cleanup(self) -> None:
        if self._runner:
            self._runner.advance({})
