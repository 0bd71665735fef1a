"""The one protocol between a driver and its workers, be they local processes, Ray Train's or Ray tasks.

The two sides share only files. The driver reads progress from the checkpoint and requests a stop by
creating a file. A worker leaves the message of an expected error in another.
"""

import gc
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError

from ...infra.console import PACKAGE_LOGGER
from ...infra.engine import init_process_group
from ...infra.errors import UserError
from ...infra.process import configure_imports
from ...infra.settings import get_worker_env
from ...models.errors import ModelError
from .checkpoint import TrainerState, read_trainer_state
from .trainer import StopSignal, Trainer

_POLL_SECONDS = 1


@contextmanager
def translate_out_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU ran out of memory. Try a lower batch_tokens, or activation_checkpointing=true. "
            "Neither changes the result, and the run resumes from its checkpoint"
        ) from error


@dataclass(frozen=True)
class WorkerChannel:
    """The shared directory and settings of one group of workers. The driver passes it to each."""

    directory: Path
    thread_count: int
    environment: dict[str, str]
    log_level: int

    def run[T](self, function: Callable[..., T], *arguments: object) -> T:
        """In a worker, call `function` with the driver's settings, and report an expected error."""
        os.environ.update(self.environment)
        PACKAGE_LOGGER.setLevel(self.log_level)
        configure_imports()
        torch.set_num_threads(self.thread_count)
        gc.collect()  # An earlier job's DeepSpeed engine is in reference cycles, and holds memory.
        try:
            with redirect_stdout(sys.stderr), translate_out_of_memory():
                return function(*arguments)
        except (UserError, ModelError, OSError, SafetensorError) as error:
            (self.directory / "error").write_text(str(error))
            raise

    def join_group(
        self, device: torch.device, rank: int, world_size: int, *, is_single_node: bool = True
    ) -> None:
        """In a worker, join the process group. Only rank 0 logs from here on."""
        rendezvous_path = str(self.directory / "rendezvous")
        init_process_group(device, rank, world_size, rendezvous_path, is_single_node=is_single_node)
        if rank:
            PACKAGE_LOGGER.setLevel(logging.ERROR)

    def is_stop_requested(self) -> bool:
        return (self.directory / "stop").exists()

    def raise_reported_error(self) -> None:
        """In the driver, raise the error that a worker has reported, if any."""
        if (path := self.directory / "error").exists():
            raise UserError(path.read_text()) from None

    def watch(self, checkpoint_path: Path, wait: Callable[[float], bool]) -> Generator[TrainerState]:
        """In the driver, yield the checkpoint's state until `wait(timeout)` returns that the workers ended.

        Closing the generator stops the workers at the end of their step.
        """
        try:
            while not wait(_POLL_SECONDS):
                if checkpoint_path.exists():
                    yield read_trainer_state(checkpoint_path)
        except Exception:
            self.raise_reported_error()  # One worker's error makes the others fail too.
            raise
        finally:
            (self.directory / "stop").touch()
        yield read_trainer_state(checkpoint_path)


@contextmanager
def open_channel(parent_directory: Path, thread_count: int) -> Iterator[WorkerChannel]:
    """Yield a channel in `parent_directory`, which the workers' nodes must share."""
    parent_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
        yield WorkerChannel(Path(directory), thread_count, get_worker_env(), PACKAGE_LOGGER.level)


def fit_replica(trainer: Trainer, stop_signal: StopSignal) -> None:
    """In a worker, train until the end or a stop. The driver learns which it was from the checkpoint."""
    with suppress(KeyboardInterrupt):
        for _ in trainer.fit(stop_signal):
            pass
