import multiprocessing
import os
import signal
import subprocess

import mlflow
import pytest
import torch

from mvpqa.infra import tracking
from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.registration.trained_model import register_checkpoint
from mvpqa.pipelines.train import train
from mvpqa.pipelines.training.checkpoint import Checkpoint, read_trainer_state
from mvpqa.pipelines.training.run import run_training
from mvpqa.pipelines.training.trainer import Trainer
from tests.pipelines.support import (
    assert_all_exit,
    assert_same_run,
    format_overrides,
    list_descendants,
    prepare_training,
    start_mvp,
)
from tests.services import wait_until


def has_checkpoint_after_step_7(home):
    return any(read_trainer_state(path).step > 7 for path in home.glob("checkpoints/*/*.safetensors"))


def assert_resumes_exactly(settings):
    """Resume the interrupted run of `settings`, and compare it with an uninterrupted one."""
    assert not mlflow.search_registered_models()
    resumed = mlflow.get_run(train(**settings)["run_id"])
    uninterrupted = mlflow.get_run(train(**settings)["run_id"])
    assert mlflow.get_run(resumed.data.tags["resumed_from"]).info.status == "KILLED"
    assert "resumed_from" not in uninterrupted.data.tags
    assert_same_run(resumed.info.run_id, uninterrupted.info.run_id, 0)


@pytest.mark.slow
def test_two_processes_compute_the_same_gradients_as_one(tiny_settings, monkeypatch):
    # The last batch leaves one rank idle. Clipping would hide the scale of the gradient.
    settings = tiny_settings | {"train_size": 41, "device": "cpu", "gradient_clipping": 0}
    log_curves = tracking.log_curves
    worker_pids = set()

    def record_workers(run_id, points):
        worker_pids.update(process.pid for process in multiprocessing.active_children())
        log_curves(run_id, points)

    def train_on_devices(device_count):
        data, backbone = prepare_training(load_recipe(**settings, devices=device_count))
        with run_training(data.task, backbone, data.log_to_mlflow) as run_id:
            register_checkpoint(data, backbone, run_id)
            return run_id, Checkpoint.load(data.task.checkpoint_path)

    monkeypatch.setattr(tracking, "log_curves", record_workers)
    expected_run_id, expected = train_on_devices(1)
    assert not worker_pids
    run_id, checkpoint = train_on_devices(2)
    assert len(worker_pids) == 2
    assert_same_run(run_id, expected_run_id, 1e-4)
    # Adam's update does not depend on the gradient's scale, but its moments do.
    assert expected.optimizer_state
    torch.testing.assert_close(checkpoint.optimizer_state, expected.optimizer_state, atol=1e-5, rtol=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "status", "message"),
    [
        (lambda process, _: os.killpg(process.pid, signal.SIGINT), "KILLED", "Stopped."),
        (lambda process, _: process.terminate(), "KILLED", "Stopped."),
        (lambda _, descendants: descendants[-1].kill(), "FAILED", "Error: A device's process was killed"),
    ],
    ids=["SIGINT", "SIGTERM", "worker SIGKILL"],
)
def test_stopped_two_process_run_keeps_its_checkpoint_and_leaves_no_process(
    tiny_settings, mvp_home, stop, status, message
):
    settings = tiny_settings | {"epochs": 10_000, "patience": "none", "device": "cpu", "devices": 2}
    with start_mvp("train", *format_overrides(settings), stderr=subprocess.PIPE) as process:
        wait_until(lambda: has_checkpoint_after_step_7(mvp_home), process)
        descendants = list_descendants(process)
        stop(process, descendants)
        output = process.communicate(timeout=100)[1]
    assert_all_exit(descendants)
    assert output.splitlines()[-1].startswith(message), output
    assert "Traceback" not in output, output
    assert [*mlflow.search_runs()["status"]] == [status]
    assert has_checkpoint_after_step_7(mvp_home)


@pytest.mark.slow
def test_run_resumes_exactly_after_sigkill(tiny_settings, mvp_home, disable_report):
    settings = tiny_settings | {"epochs": 12, "patience": "none", "evaluations_per_epoch": 1}
    settings |= {"prefix_form": "mlp", "checkpoint_seconds": 0}
    with start_mvp("train", *format_overrides(settings), env=os.environ | {"PYTHONHASHSEED": "7"}) as process:
        wait_until(lambda: has_checkpoint_after_step_7(mvp_home), process)
        process.kill()
    [checkpoint_path] = mvp_home.glob("checkpoints/*/*.safetensors")
    assert 7 < read_trainer_state(checkpoint_path).step < 72
    assert_resumes_exactly(settings)


def test_sigint_saves_the_next_step_and_the_run_resumes_exactly(
    tiny_settings, mvp_home, monkeypatch, disable_report
):
    settings = tiny_settings | {"patience": "none", "evaluations_per_epoch": 1, "checkpoint_seconds": 1000}
    train_step = Trainer.train_step

    def interrupt_at_step_7(trainer, *arguments):
        if trainer.state.step == 7:
            signal.raise_signal(signal.SIGINT)
        return train_step(trainer, *arguments)

    with monkeypatch.context() as context, pytest.raises(SystemExit, match="130"):
        context.setattr(Trainer, "train_step", interrupt_at_step_7)
        main(["train", *format_overrides(settings)])
    [checkpoint_path] = mvp_home.glob("checkpoints/*/*.safetensors")
    assert read_trainer_state(checkpoint_path).step == 9  # The evaluations are at steps 6 and 12.
    assert_resumes_exactly(settings)
