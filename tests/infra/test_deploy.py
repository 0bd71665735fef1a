"""Static checks of the deployment files. No test builds an image or starts a container."""

import re
import shlex
import tomllib
from pathlib import Path

import yaml
from mlflow.cli import cli

from mvpqa.pipelines.config.search_space import load_search
from mvpqa.pipelines.preparation.recipe_resolution import resolve_recipe

ROOT = Path(__file__).parents[2]
DEPLOY_DIRECTORY = ROOT / "infra" / "deploy"
SERVICES = yaml.safe_load((DEPLOY_DIRECTORY / "compose.yaml").read_text())["services"]


def test_compose_publishes_on_loopback_and_has_no_default_password():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert len(ports) == 4
    assert all(port.startswith("127.0.0.1:") for port in ports)
    lines = [
        line
        for line in (DEPLOY_DIRECTORY / "compose.yaml").read_text().splitlines()
        if "pass" in line.lower()
    ]
    assert len(lines) == 5
    assert all(re.search(r"\$\{\w+_PASSWORD:\?", line) for line in lines)


def test_mlflow_accepts_the_compose_commands():
    for service, command, prefix_length in (
        ("mlflow", cli.commands["server"], 2),
        ("serve", cli.commands["models"].commands["serve"], 3),
    ):
        context = command.make_context(service, SERVICES[service]["command"][prefix_length:])
        assert context.params["host"] == "0.0.0.0"


def test_image_has_the_driver_path_and_the_compiler_that_triton_needs():
    dockerfile = (DEPLOY_DIRECTORY / "Dockerfile").read_text().replace("\\\n", " ")
    assert "/usr/local/nvidia/lib64" in re.findall(r"LD_LIBRARY_PATH=(\S+)", dockerfile)[0].split(":")
    assert {"gcc", "libc6-dev"} <= {*re.findall(r"apt-get install ([^&\n]+)", dockerfile)[0].split()}


def test_docker_context_contains_only_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    required_paths = {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]}
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} - required_paths == {
        "pyproject.toml",
        "uv.lock",
        "LICENSE",
    }
    assert all(f"!{name}" in rules for name in required_paths)


def test_ray_job_runs_the_shipped_search_with_a_shared_home_directory():
    claim, job = yaml.safe_load_all((DEPLOY_DIRECTORY / "kuberay.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    assert f'name = "ray"\nversion = "{cluster["rayVersion"]}"' in (ROOT / "uv.lock").read_text()
    search = load_search(shlex.split(job["spec"]["entrypoint"])[2], {}, resolve_recipe)
    assert search.base.device == "cuda"
    home = re.search(r"MVP_HOME=(\S+)", (DEPLOY_DIRECTORY / "Dockerfile").read_text())[1]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = group["template"]["spec"]
        assert pod["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
        assert Path(home).is_relative_to(pod["containers"][0]["volumeMounts"][0]["mountPath"])


def test_ray_cluster_requires_a_token_and_every_node_has_the_secret():
    _, job = yaml.safe_load_all((DEPLOY_DIRECTORY / "kuberay.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert group["template"]["spec"]["containers"][0]["envFrom"] == [{"secretRef": {"name": "mvpqa"}}]
