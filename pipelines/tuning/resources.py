"""The resources that a search's workers and a study's jobs request from Ray."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...infra import cluster
from ...infra.console import get_logger
from ...infra.errors import UserError
from ...infra.settings import get_ray_address
from ..config.recipe import Recipe
from ..config.search_space import Search, SearchSettings

logger = get_logger(__name__)

# One process's matrix products gain little from more threads.
_MAX_WORKER_CPUS = 8
# Trials that differ in these would each load a backbone.
_BACKBONE_KEYS = {"backbone", "revision", "device", "precision", "attention"}


@dataclass(frozen=True)
class WorkerPlan:
    resources: dict[str, float]  # Of one device.
    device_count: int  # The most that one trial uses.
    trials_per_worker: int | None  # None lets each worker's free memory decide.

    @classmethod
    def build(cls, search: Search) -> WorkerPlan:
        device_count = max(search.list_values("devices"))
        trial_count = search.settings.trials_per_device
        if device_count > 1 and trial_count not in ("auto", 1):
            raise UserError(
                f"trials_per_device={trial_count} needs devices=1, and a trial has {device_count}"
            )
        if trial_count == "auto":
            trial_count = 1 if device_count > 1 or _BACKBONE_KEYS & search.space.keys() else None
        device = next(name for name in ("cuda", "auto", "cpu") if name in search.list_values("device"))
        recipe = Recipe.from_mapping({"device": device, "devices": device_count})
        resources = get_trial_resources(recipe, search.settings, is_shared=trial_count != 1)
        return cls(resources, device_count, trial_count)

    def count_workers(self) -> int:
        """Return how many workers the cluster holds now, and at least 1."""
        device_count = sum(_count_fitting(self.resources, node) for node in cluster.get_node_resources())
        return max(device_count // self.device_count, 1)

    def count_requestable_workers(self) -> int:
        """Return `count_workers`, plus one whose pending request lets an existing cluster scale up.

        Ray Train's workers get no such spare: two trials could each hold some devices and wait for the rest.
        """
        return self.count_workers() + bool(get_ray_address() and self.device_count == 1)


def get_trial_resources(
    recipe: Recipe, settings: SearchSettings, *, is_shared: bool = False
) -> dict[str, float]:
    """Return the resources for each device of `recipe`: a GPU, or CPUs. `is_shared` means several trials."""
    nodes = cluster.get_node_resources()
    totals = {kind: sum(node.get(kind, 0) for node in nodes) for kind in ("GPU", "CPU")}
    has_gpus = totals["GPU"] or settings.trial_gpus != "auto"
    uses_gpu = recipe.device == "cuda" or (recipe.device == "auto" and has_gpus)
    min_node_cpus = int(min((node["CPU"] for node in nodes if node.get("CPU")), default=1))
    node_share = min(min_node_cpus, _MAX_WORKER_CPUS) if is_shared else min_node_cpus // (2 * recipe.devices)
    auto_cpus = 1 if uses_gpu else max(1, node_share)
    resources: dict[str, float] = {"CPU": auto_cpus if settings.trial_cpus == "auto" else settings.trial_cpus}
    if uses_gpu:
        resources["GPU"] = 1 if settings.trial_gpus == "auto" else settings.trial_gpus
    if resources.get("GPU", 1) < 1 < recipe.devices:
        raise UserError(f"devices={recipe.devices} needs whole GPUs, and trial_gpus is {settings.trial_gpus}")
    for kind, total in totals.items():
        if (required := resources.get(kind, 0) * recipe.devices) > total:
            message = f"A trial needs {required:g} of Ray's {kind}s, and there are {total:g}"
            if not get_ray_address():
                raise UserError(message)
            logger.info(f"{message}, so it waits for the cluster to scale up")
    check_fits_one_node(resources, 1)
    return resources


def check_fits_one_node(resources: Mapping[str, float], device_count: int) -> None:
    """Raise if the nodes that have each kind of `resources` are too small. More of them would not help."""
    required = {kind: amount for kind, amount in resources.items() if amount}
    nodes = [node for node in cluster.get_node_resources() if all(map(node.get, required))]
    if nodes and not any(_count_fitting(required, node) for node in nodes):
        amounts = " and ".join(f"{amount:g} {kind}s" for kind, amount in required.items())
        remedy = "Lower devices" if device_count > 1 else "Lower trial_cpus"
        raise UserError(
            f"A run needs {amounts} on one node, and no node of the Ray cluster has them. {remedy}"
        )


def _count_fitting(resources: Mapping[str, float], node: Mapping[str, float]) -> int:
    # Rounding makes ten shares of 0.1 fit in one GPU.
    return min(int(round(node.get(kind, 0) / amount, 6)) for kind, amount in resources.items())
