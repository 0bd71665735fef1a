"""Runs a registered model as if only its `requirements.txt` were installed."""

import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import mlflow
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# A module that is None in `sys.modules` can be neither imported nor found.
SCRIPT = """
import gc, json, sys
gc.set_threshold(*gc.get_threshold()[:2], 1000)
uri, questions_path, *blocked_modules = sys.argv[1:]
sys.modules.update(dict.fromkeys(blocked_modules))
sys.meta_path[:] = [finder for finder in sys.meta_path if "mvpqa" not in repr(finder)]
import mlflow, pandas
questions = pandas.read_json(questions_path, lines=True).drop(columns="answer")
predictions = mlflow.pyfunc.load_model(uri).predict(questions)
print(json.dumps([sys.modules["mvpqa"].__file__, predictions.to_dict("records")]))
"""


def resolve_distributions(requirement_lines):
    """Return the names of the distributions that installing `requirement_lines` would install."""
    pending = [*map(Requirement, requirement_lines)]
    visited = set()
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in visited:
                visited.add((name, extra))
                dependencies = map(Requirement, metadata.requires(name) or ())
                pending += [d for d in dependencies if not d.marker or d.marker.evaluate({"extra": extra})]
    return {name for name, _ in visited}


def predict_standalone(uri, questions_path):
    """Return the predictions of the model at `uri`, from a process that lacks all other distributions."""
    requirements = Path(mlflow.pyfunc.get_model_dependencies(uri)).read_text().splitlines()
    required = resolve_distributions(requirements)
    blocked_modules = {
        module
        for module, distributions in metadata.packages_distributions().items()
        if required.isdisjoint(map(canonicalize_name, distributions))
    } - {"mvpqa", *sys.stdlib_module_names}
    assert {"feast", "deepspeed", "great_expectations", "cyclopts", "pooch", "ray"} <= blocked_modules
    command = [sys.executable, "-I", "-c", SCRIPT, uri, questions_path, *blocked_modules]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    package_path, predictions = json.loads(process.stdout)
    assert package_path.endswith("code/mvpqa/__init__.py")
    return predictions
