import os
import tempfile

import pytest
import ray
from ray.cluster_utils import Cluster

from mvpqa.infra.cluster import restrict_to_loopback
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.config.recipe import Recipe
from mvpqa.pipelines.config.search_space import SearchSettings
from mvpqa.pipelines.experiments.executor import JobExecutor
from mvpqa.pipelines.tune import tune
from mvpqa.pipelines.tuning import search_run
from mvpqa.pipelines.tuning.resources import get_trial_resources


@pytest.mark.slow
def test_trial_resources_are_a_share_of_the_cluster_and_may_not_exceed_it(tiny_settings):
    def get_resources(recipe=None, **settings):
        return get_trial_resources(Recipe(**recipe or {}), SearchSettings(**settings))

    with restrict_to_loopback(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp_directory:
        # Ray's resources are only numbers, so these GPUs need not exist.
        ray.init("local", num_cpus=4, num_gpus=2, object_store_memory=100 * 2**20, _temp_dir=temp_directory)
        try:
            assert get_resources() == get_resources({"devices": 2}) == {"CPU": 1, "GPU": 1}
            assert get_trial_resources(Recipe(device="cpu"), SearchSettings(), is_shared=True) == {"CPU": 4}
            assert get_resources(trial_gpus=0.25, trial_cpus=2) == {"CPU": 2, "GPU": 0.25}
            assert [get_resources({"device": "cpu", "devices": count}) for count in (1, 2)] == [
                {"CPU": 2},
                {"CPU": 1},
            ]
            with pytest.raises(UserError, match="needs whole GPUs"):
                get_resources({"devices": 2}, trial_gpus=0.5)
            with pytest.raises(UserError, match="A trial needs 3 of Ray's GPUs, and there are 2"):
                tune(**tiny_settings, devices=3)
        finally:
            ray.shutdown()


@pytest.mark.slow
def test_a_study_refuses_a_job_that_fits_on_no_node():
    node_options = {
        "num_cpus": 2,
        "num_gpus": 1,
        "object_store_memory": 100 * 2**20,
        "include_dashboard": False,
    }
    with restrict_to_loopback(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp_directory:
        os.environ["RAY_TMPDIR"] = temp_directory  # Until `restrict_to_loopback` restores the variables.
        cluster = Cluster(initialize_head=True, head_node_args=node_options)
        try:
            cluster.add_node(**node_options)
            os.environ["RAY_ADDRESS"] = cluster.address
            with (
                JobExecutor() as executor,
                pytest.raises(UserError, match=r"2 GPUs on one node.*Lower devices"),
            ):
                next(executor.run_jobs(print, [(Recipe(devices=2),)]))
        finally:
            cluster.shutdown()


def test_the_driver_encodes_mke_features_without_a_gpu(tiny_mke_settings, monkeypatch):
    """There is no GPU here, so any use of the recipe's device would raise."""
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    monkeypatch.setattr(search_run, "run_search", lambda _, features: features)
    features = tune("mke-sample", **tiny_mke_settings, device="cuda", train_size=8)
    assert features.mke
