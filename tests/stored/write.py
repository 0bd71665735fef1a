"""Writes a fixture of everything that is stored: `python -m tests.stored.write DIRECTORY`.

Run it for each release that raises a format. Never overwrite an earlier format's directory.
"""

import json
import os
import shutil
import sys
import tempfile
from collections import deque
from pathlib import Path
from unittest.mock import patch

from PIL import Image

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.infra.model_registry import download_model
from mvpqa.pipelines.config.recipe import Recipe
from mvpqa.pipelines.ensemble import ensemble
from mvpqa.pipelines.predict import predict
from mvpqa.pipelines.registration.trained_model import train_and_register
from mvpqa.pipelines.training.checkpoint import Checkpoint
from mvpqa.pipelines.training.launcher import train_task
from mvpqa.pipelines.tune import tune
from tests.pipelines.support import prepare_training
from tests.tiny import save_checkpoint, save_vision_checkpoint

# The recipe is not resolved, so that the stored paths are relative.
RECIPE = Recipe(data="questions.jsonl", graph="graph.csv", backbone="backbone", name="mvp", readout_layer=2)
RECIPE = RECIPE.model_copy(update={"prefix_length": 2, "tuned_layers": 1, "epochs": 3, "head": "random"})
MKE = {"model": "mke", "name": "mke", "images": "images", "captioner": "none", "detector": "none"}
MKE |= {"image_encoder": "vit", "node_encoder": "backbone", "graph_width": 4, "interaction_layers": 1}
VARIANTS = {
    "mvp": {},
    "mke": MKE,
    "full": {"tuning": "full", "prefix_length": 0, "tuned_layers": "all", "views": "none"}
    | {"backbone_learning_rate": 0.01},
    "symbols": {"data": "symbols.csv", "graph": "symbols-graph.csv"},
    "multi-hop": {"views": "multi-hop", "siblings": "exclude", "seed": 1},
}


def write_fixtures(directory):
    lines = (SAMPLE_DIRECTORY / "train.jsonl").read_text().splitlines(keepends=True)[:14]
    Path("questions.jsonl").write_text("".join(lines))
    header, *edges = (SAMPLE_DIRECTORY / "graph.csv").read_text().splitlines(keepends=True)
    Path("graph.csv").write_text(
        header + "".join(edge for edge in edges if f'"{edge.split(",")[0]}"' in "".join(lines))
    )
    save_checkpoint(
        "bert", "backbone", hidden_size=8, intermediate_size=8, num_hidden_layers=2, vocab_size=200
    )
    Path("backbone/vocab.txt").write_text("\n".join(Path("backbone/vocab.txt").read_text().split()[:200]))
    save_vision_checkpoint("encoder", "vit")
    Path("images").mkdir()
    for name, colour in (("puck", "black"), ("spines", "green")):
        Image.new("RGB", (8, 8), colour).save(f"images/{name}.png")

    for name in ("symbols.csv", "symbols-graph.csv"):
        shutil.copy(Path(__file__).with_name("format-1") / name, name)

    directory.mkdir()
    expected = {}
    uris = {}
    for name, overrides in VARIANTS.items():
        recipe = RECIPE.model_copy(update=overrides | {"name": name})
        data, backbone = prepare_training(recipe)
        checkpoint_path = data.task.checkpoint_path
        states = train_task(data.task, backbone)
        next(state for state in states if state.step)
        shutil.copy(checkpoint_path, directory / f"{name}.checkpoint")
        deque(states, maxlen=0)
        checkpoint = Checkpoint.load(checkpoint_path)
        # The best step may be 0, at which most of MKE's weights have no effect.
        checkpoint.best_weights = {name: weight.clone() for name, weight in checkpoint.weights.items()}
        checkpoint.save(checkpoint_path)
        uris[name] = train_and_register(data, backbone)["model_uri"]
        expected[name] = copy_model(uris[name], directory / name, recipe.data) | {
            "last_dev_loss": checkpoint.state.history[-1][1]["dev_loss"],
            "checkpoint_directory": checkpoint_path.parent.name,
            "feature_view": data.features.store.view_name,
        }
    uri = ensemble(uris["full"], uris["multi-hop"], method="mean")["model_uri"]
    expected["ensemble"] = copy_model(uri, directory / "ensemble", RECIPE.data)
    expected["search"] = write_search(directory)
    (directory / "expected.json").write_text(json.dumps(expected))
    shutil.copytree("home/features/data", directory / "features", ignore=shutil.ignore_patterns(".*"))
    for name in (
        "backbone",
        "vit",
        "images",
        "questions.jsonl",
        "graph.csv",
        "symbols.csv",
        "symbols-graph.csv",
    ):
        shutil.move(name, directory)


def get_predictions(uri, data):
    records = predict(uri, data)
    return {key: [record[key] for record in records] for key in ("probabilities", "knowledge")}


def copy_model(uri, destination, data):
    with download_model(uri) as model_directory:
        shutil.copytree(model_directory, destination, ignore=shutil.ignore_patterns("README.md"))
    return get_predictions(uri, data)


def write_search(directory):
    """Copy a search whose trials have finished, which `tune` would delete."""
    with (
        patch("mvpqa.pipelines.tuning.search_run.shutil"),
        patch("mvpqa.pipelines.config.recipe._to_absolute_path", str),
    ):
        result = tune(RECIPE, trials=2, space={"learning_rate": [0.01, 0.1]})
    ignore = shutil.ignore_patterns("ray", ".*", "*.run")
    shutil.copytree("home/searches", directory / "searches", ignore=ignore)
    return {"settings": result["settings"]} | get_predictions(result["model_uri"], RECIPE.data)


if __name__ == "__main__":
    output_directory = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as temp_directory:
        os.chdir(temp_directory)
        os.environ.update(
            MVP_HOME="home", MLFLOW_TRACKING_URI="sqlite:///mlflow.db", RAY_CHDIR_TO_TRIAL_DIR="0"
        )
        write_fixtures(output_directory)
