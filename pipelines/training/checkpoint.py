"""Everything that a trainer needs to resume, in one safetensors file that is replaced atomically."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from ...infra.files import check_format, write_atomically
from ...infra.schema import Schema
from ...models.scoring.config import ScorerConfig
from ...models.tensor_names import from_stored_names, to_stored_names
from ..schemas import SCORER_CONFIG_SCHEMA

FORMAT = 1


@dataclass
class TrainerState:
    config: ScorerConfig
    step: int = 0
    planned_steps: int = 0
    is_finished: bool = False
    history: list[tuple[int, dict[str, float]]] = field(default_factory=list)  # Steps, with their metrics.
    evaluated_step: int = -1
    best_step: int = 0
    best_ranking_key: list[float] = field(default_factory=list)
    evaluations_since_best: int = 0
    running_totals: dict[str, float] = field(default_factory=dict)  # Since the last training metrics.
    graph_weight: float = 1.0  # The factor of the path scorer's scores in the logits.
    view_weights: dict[str, float] = field(default_factory=dict)
    hardware: dict[str, str] = field(default_factory=dict)  # The last trainer's device and attention.


_STATE_SCHEMA = Schema(
    TrainerState,
    {
        "shape": ("config", SCORER_CONFIG_SCHEMA),
        "step": "step",
        "planned_steps": "planned_steps",
        "finished": "is_finished",
        "history": "history",
        "evaluated_step": "evaluated_step",
        "best_step": "best_step",
        "best_merit": "best_ranking_key",
        "evaluations_since_best": "evaluations_since_best",
        "window": "running_totals",
        "graph_weight": "graph_weight",
        "view_weights": "view_weights",
        "hardware": "hardware",
    },
)


@dataclass
class Checkpoint:
    state: TrainerState
    weights: dict[str, Tensor]
    optimizer_state: dict[int, dict[str, Tensor]] = field(default_factory=dict)  # By a parameter's index.
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    best_probabilities: dict[str, Tensor] = field(default_factory=dict)  # Concatenated, under "dev".

    def save(self, path: Path) -> None:
        moments = self.optimizer_state.items()
        groups = {
            "weights": to_stored_names(self.weights),
            "optimizer": {
                f"{index}.{name}": value for index, state in moments for name, value in state.items()
            },
            "best_weights": to_stored_names(self.best_weights),
            "best_probabilities": self.best_probabilities,
        }
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        metadata = {"format": str(FORMAT), "progress": json.dumps(_STATE_SCHEMA.dump(self.state))}
        with write_atomically(path) as temp_path:
            save_file(tensors, temp_path, metadata)

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        with safe_open(path, "pt") as file:
            state = _parse_state(file.metadata(), path)
            for key in file.keys():  # noqa: SIM118
                group, name = key.split("/")
                groups[group][name] = file.get_tensor(key)
        checkpoint = cls(state, from_stored_names(groups["weights"]))
        checkpoint.best_weights = from_stored_names(groups["best_weights"])
        checkpoint.best_probabilities = groups["best_probabilities"]
        for key, tensor in groups["optimizer"].items():
            index, name = key.split(".")
            checkpoint.optimizer_state.setdefault(int(index), {})[name] = tensor
        return checkpoint


def read_trainer_state(path: Path) -> TrainerState:
    """Return the state in the checkpoint at `path`, without loading its tensors."""
    with safe_open(path, "pt") as file:
        return _parse_state(file.metadata(), path)


def get_percent_done(step: int, planned_steps: int) -> float:
    return 100 * step / planned_steps if planned_steps else 100.0


def _parse_state(metadata: dict[str, str], path: Path) -> TrainerState:
    check_format(int(metadata["format"]), FORMAT, path)
    return _STATE_SCHEMA.load(json.loads(metadata["progress"]))
