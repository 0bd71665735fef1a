import ipaddress
import json
import re
import subprocess
from pathlib import Path

import pytest

from mvpqa.pipelines.preparation.shard_storage import open_shard_cache
from mvpqa.pipelines.train import train
from tests import services
from tests.pipelines.support import (
    MVP_COMMAND,
    assert_same_scores,
    format_overrides,
    get_metric_history,
    list_descendants,
    list_trial_locks,
    list_trial_runs,
)


@pytest.mark.slow
def test_ray_train_survives_a_killed_worker_and_uses_only_loopback(tiny_settings, tmp_path, mvp_home):
    """The search runs in a new network namespace, so that even a failure of this test reaches no host."""
    unshare_command = [services.find_program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*unshare_command, "true"]).returncode:
        services.skip_missing("network namespaces")
    strace_command = [services.find_program("strace"), "-f", "--seccomp-bpf", "-s0"]
    strace_command += ["-e", "trace=bind,connect,sendto,sendmsg"]
    enable_loopback_command = ["sh", "-c", f'{services.find_program("ip")} link set lo up && exec "$@"', "sh"]
    Path("space.yaml").write_text("devices: [2]")
    tune_command = [
        *MVP_COMMAND,
        "tune",
        *format_overrides(tiny_settings),
        "space=space.yaml",
        "device=cpu",
        "trials=1",
        "--json",
    ]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("HOME", str(tmp_path))
        process = subprocess.Popen(
            [*unshare_command, *enable_loopback_command, *strace_command, "-o", "trace", *tune_command],
            stdout=subprocess.PIPE,
        )
    with open_shard_cache().lock:  # The workers wait for it, so the trial cannot end before the kill.
        services.wait_until(lambda: list_trial_locks(mvp_home), process)
        next(p for p in list_descendants(process) if p.name().startswith("ray::RayTrain")).kill()
    output = process.communicate(timeout=400)[0]
    assert not (tmp_path / ".ray").exists()

    matches = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', Path("trace").read_text())
    addresses = {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in matches}
    assert addresses
    assert [address for address in addresses if not address.is_loopback] == []
    [trial] = list_trial_runs(json.loads(output)["run_id"])
    assert trial.data.tags["restarts"] == "1"
    single_process_result = train(**tiny_settings, device="cpu")
    assert_same_scores(
        get_metric_history(trial.info.run_id, "train_loss"),
        get_metric_history(single_process_result["run_id"], "train_loss"),
        1e-4,
    )
