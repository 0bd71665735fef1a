"""Runs one trial on several devices, through Ray Train."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from pathlib import Path

from ray import train
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from ..config.recipe import Recipe
from ..featurization.builder import build_features
from ..preparation.choice_task import prepare_choice_data
from ..preparation.task import load_recipe_backbone
from ..training.checkpoint import TrainerState
from ..training.trainer import Trainer
from ..training.worker import WorkerChannel, fit_replica, open_channel


class _NoRendezvousConfig(TorchConfig):
    """Disables Ray's rendezvous, which listens on all interfaces. Workers use the channel's file instead."""

    class backend_cls(Backend):  # pyright: ignore[reportIncompatibleMethodOverride]
        share_cuda_visible_devices = True


def train_on_ray(
    recipe: Recipe, checkpoint_path: Path, resources: dict[str, float]
) -> Generator[TrainerState | str]:
    """Train `recipe` on workers that each have `resources`, and yield the state of its checkpoint.

    After losing a worker it yields the error, and starts them all again if it is resumed. Ray Train's own
    `max_failures` would reuse the rendezvous file, and retry an error in the input too.
    """
    while True:
        try:
            yield from _run_workers(recipe, checkpoint_path, resources)
            return
        except train.WorkerGroupError as error:
            yield str(error)


def _run_workers(
    recipe: Recipe, checkpoint_path: Path, resources: dict[str, float]
) -> Generator[TrainerState]:
    cpu_count = int(resources["CPU"])
    scaling_config = train.ScalingConfig(
        num_workers=recipe.devices, use_gpu="GPU" in resources, resources_per_worker=resources
    )
    with open_channel(checkpoint_path.parent, cpu_count) as channel, ThreadPoolExecutor(1) as executor:
        trainer = TorchTrainer(
            lambda: channel.run(_train_replica, channel, recipe, checkpoint_path),
            torch_config=_NoRendezvousConfig(),
            scaling_config=scaling_config,
            run_config=train.RunConfig(name="train", storage_path=str(channel.directory)),
        )
        future = executor.submit(trainer.fit)
        yield from channel.watch(
            checkpoint_path, lambda timeout: any(f.result() for f in wait([future], timeout).done)
        )


def _train_replica(channel: WorkerChannel, recipe: Recipe, checkpoint_path: Path) -> None:
    context = train.get_context()
    is_single_node = context.get_local_world_size() == recipe.devices
    channel.join_group(get_device(), context.get_world_rank(), recipe.devices, is_single_node=is_single_node)
    backbone = load_recipe_backbone(recipe)
    task = prepare_choice_data(recipe, build_features(recipe), backbone, checkpoint_path).task
    fit_replica(Trainer(task, backbone), nullcontext(channel.is_stop_requested))
