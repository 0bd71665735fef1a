"""The import contract. It covers imports inside functions and under TYPE_CHECKING too."""

import ast
import sys
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOP_PACKAGES = ("features", "infra", "models", "pipelines")
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in TOP_PACKAGES
    for path in (ROOT / package).rglob("*.py")
}
# A module may import its own layer and those after it. Commands and pyfunc are the layer "commands".
LAYERS = {
    "pipelines": [
        *("cli", "commands", "experiments", "tuning", "registration", "training", "preparation"),
        *("reporting", "evaluation", "inference", "path_scoring", "featurization", "config"),
        *("schemas", "records"),
    ],
    "features": ["mke", "store", "retrieval", "graph", "data", "text"],
    "models": ["factory", "tensor_names", "mke", "scoring", "cache", "encoder", "inputs", "errors"],
}


def find_imports(module):
    """Return the project's modules and the outside libraries that `module` imports."""
    path = MODULE_PATHS[module]
    package = ".".join(["mvpqa", *path.relative_to(ROOT).parent.parts])
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module.split(".")[0])
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package).removeprefix("mvpqa.")
            submodules = [f"{source}.{alias.name}" for alias in node.names]
            names |= {name if name in MODULE_PATHS else source for name in submodules}
    return names - sys.stdlib_module_names


IMPORTS = {module: find_imports(module) for module in MODULE_PATHS}


def get_layer(module):
    package, layer, *_ = [*module.split("."), ""]
    is_command = (
        package == "pipelines" and layer not in LAYERS[package] and MODULE_PATHS[module].stem == layer
    )
    return "commands" if is_command else layer


def find_dependencies(prefix):
    """Return all that the modules under `prefix` import, directly or indirectly."""
    reached = {module for module in IMPORTS if f"{module}.".startswith(f"{prefix}.")}
    while new := {name for module in reached for name in IMPORTS.get(module, ())} - reached:
        reached |= new
    return {name.split(".")[0] for name in reached}


@pytest.mark.parametrize("package", LAYERS)
def test_imports_follow_the_order_of_layers(package):
    rank = LAYERS[package].index
    violations = [
        (module, name)
        for module, names in IMPORTS.items()
        for name in names
        if module.startswith(f"{package}.") and name.startswith(f"{package}.")
        if rank(get_layer(module)) > rank(get_layer(name))
    ]
    assert violations == []


def test_only_the_command_line_imports_a_command():
    importers = {
        get_layer(module)
        for module, names in IMPORTS.items()
        if any(get_layer(name) == "commands" for name in names & MODULE_PATHS.keys())
    }
    assert importers == {"cli"}


def test_there_is_no_import_cycle():
    assert set(TopologicalSorter(IMPORTS).static_order()) > MODULE_PATHS.keys()


@pytest.mark.parametrize(
    ("package", "allowed"), [("features", {"infra"}), ("infra", set()), ("models", set())]
)
def test_a_top_level_package_imports_only_those_below_it(package, allowed):
    assert find_dependencies(package) & {*TOP_PACKAGES, "mvpqa"} == allowed | {package}


def test_models_needs_only_the_dependencies_of_torch_and_transformers():
    assert find_dependencies("models") == {
        "models",
        "torch",
        "transformers",
        "tokenizers",
        "huggingface_hub",
        "safetensors",
        "numpy",
        "filelock",
        "triton",
    }


def test_configuration_imports_neither_mlflow_nor_torch():
    dependencies = find_dependencies("pipelines.config")
    assert "pydantic" in dependencies
    assert not dependencies & {"mlflow", "torch"}


def test_each_package_is_small_and_is_installed():
    module_counts = Counter(path.parent for path in MODULE_PATHS.values())
    assert max(module_counts.values()) <= 20
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(["mvpqa", *path.relative_to(ROOT).parts]) for path in module_counts}
