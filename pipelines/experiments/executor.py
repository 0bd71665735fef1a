"""Runs a study's jobs: one after another in this process, or in parallel on Ray."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from ...infra.errors import UserError
from ...infra.settings import get_home_directory, is_ray_configured
from ...models.errors import ModelError
from ..training.worker import WorkerChannel, open_channel, translate_out_of_memory


class JobExecutor(ExitStack):
    """A context that holds the connection to Ray and the jobs' channels."""

    def run_jobs[T](
        self, function: Callable[..., T], jobs: Sequence[tuple[Any, ...]]
    ) -> Iterator[tuple[int, Callable[[], T]]]:
        """Yield each job's index, and a function that returns its result or raises a `UserError`.

        Each of `jobs` holds the arguments of `function`. The first is the recipe that sets its resources.
        """
        if not (jobs and is_ray_configured()):
            yield from ((index, partial(_run_in_process, function, job)) for index, job in enumerate(jobs))
            return
        import ray

        from ...infra.cluster import connect_to_ray
        from ..config.search_space import SearchSettings
        from ..tuning.resources import check_fits_one_node, get_trial_resources

        self.enter_context(connect_to_ray())
        pending = {}
        for index, job in enumerate(jobs):
            per_device = get_trial_resources(job[0], SearchSettings())
            cpu_count = per_device["CPU"] * job[0].devices
            gpu_count = per_device.get("GPU", 0) * job[0].devices
            check_fits_one_node({"CPU": cpu_count, "GPU": gpu_count}, job[0].devices)
            channel = self.enter_context(open_channel(get_home_directory(), int(cpu_count)))
            task: Any = ray.remote(num_cpus=cpu_count, num_gpus=gpu_count)(_run_in_worker)
            pending[task.remote(channel, function, job)] = index, channel
        while pending:
            [reference], _ = ray.wait(list(pending))
            index, channel = pending.pop(reference)
            yield index, partial(_get_remote_result, reference, channel)


def _run_in_process[T](function: Callable[..., T], job: tuple[Any, ...]) -> T:
    gc.collect()  # The last job's DeepSpeed engine is in reference cycles, and holds memory.
    try:
        with translate_out_of_memory():
            return function(*job)
    except ModelError as error:
        raise UserError(str(error)) from error


def _run_in_worker[T](channel: WorkerChannel, function: Callable[..., T], job: tuple[Any, ...]) -> T:
    return channel.run(function, *job)


def _get_remote_result(reference: Any, channel: WorkerChannel) -> Any:
    import ray
    from ray.exceptions import RayError

    try:
        return ray.get(reference)
    except RayError as error:  # Ray has already retried the job if its process or node died.
        channel.raise_reported_error()
        raise UserError(str(getattr(error, "cause", error))) from error
