"""Runs a trainer on this machine: in this process, or in one process for each device."""

import signal
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import distributed
from torch.multiprocessing.spawn import ProcessException, start_processes

from ...infra.console import get_logger
from ...infra.errors import UserError
from ...models.encoder.attention_selection import configure_attention
from ...models.encoder.backbone import Backbone, select_device
from ..preparation.task import Task, load_recipe_backbone
from .checkpoint import TrainerState, read_trainer_state
from .trainer import StopSignal, Trainer
from .worker import WorkerChannel, fit_replica, open_channel

logger = get_logger(__name__)

_GRACE_SECONDS = 10
_STOP_TIMEOUT_SECONDS = 60


def train_task(
    task: Task, backbone: Backbone, stop_signal: StopSignal | None = None
) -> Generator[TrainerState]:
    """Train `task` from its checkpoint, if there is one, and yield the state of each checkpoint.

    `stop_signal` replaces the handling of SIGINT and SIGTERM, for a process whose signals belong to Ray.
    """
    if task.checkpoint_path.exists():
        state = read_trainer_state(task.checkpoint_path)
        yield state
        if state.is_finished:
            return
        logger.info(f"Resuming at step {state.step:,}")
    if task.recipe.devices == 1:
        yield from Trainer(task, backbone).fit(stop_signal or _defer_interrupts())
        return
    Trainer(task, backbone)  # The cache is filled and step 0 is written once, with all threads.
    configure_attention(backbone.encoder, "torch")  # CUDA graphs hold GPU memory.
    backbone.encoder.cpu()  # Each worker loads its own copy.
    torch.cuda.empty_cache()
    yield from _spawn_workers(task)
    if not read_trainer_state(task.checkpoint_path).is_finished:
        raise KeyboardInterrupt


def _spawn_workers(task: Task) -> Generator[TrainerState]:
    world_size = task.recipe.devices
    with open_channel(task.checkpoint_path.parent, max(1, torch.get_num_threads() // world_size)) as channel:
        workers: Any = start_processes(_start_worker, (channel, task), world_size, join=False)
        try:
            yield from channel.watch(
                task.checkpoint_path, lambda timeout: workers.join(timeout, _GRACE_SECONDS)
            )
        except ProcessException:
            if any(process.exitcode == -signal.SIGKILL for process in workers.processes):
                raise UserError(
                    "A device's process was killed, perhaps for lack of memory. The same command resumes"
                ) from None
            raise
        finally:
            for process in workers.processes:
                process.join(_STOP_TIMEOUT_SECONDS)
                process.kill()


def _start_worker(rank: int, channel: WorkerChannel, task: Task) -> None:
    def train_replica() -> None:
        recipe = task.recipe
        channel.join_group(select_device(recipe.device), rank, recipe.devices)
        # A branch may have moved since the driver loaded it.
        backbone = load_recipe_backbone(recipe.model_copy(update={"revision": task.backbone.revision}))
        fit_replica(Trainer(task, backbone), _defer_interrupts(channel.is_stop_requested))
        distributed.destroy_process_group()

    channel.run(train_replica)


@contextmanager
def _defer_interrupts(is_stop_requested: Callable[[], bool] = bool) -> Iterator[Callable[[], bool]]:
    """Make SIGINT and SIGTERM wait for the end of a step. In a single process, a second signal does not."""
    interrupted = threading.Event()

    def handle_signal(*_: object) -> None:
        if interrupted.is_set() and distributed.get_world_size() == 1:
            raise KeyboardInterrupt
        interrupted.set()

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous_handlers = {number: signal.signal(number, handle_signal) for number in signals}
    try:
        yield lambda: interrupted.is_set() or is_stop_requested()
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
