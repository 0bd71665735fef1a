"""A search at DeBERTa-xxlarge's full size, on random weights, from `mlflow run` to a submission.

Its trials share passes, and its actor is killed once. It writes 10 GB to the temporary directory.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import mlflow
import psutil
import torch
from transformers import AutoConfig, AutoModel

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.models.encoder.families import pack_encoder
from mvpqa.models.scoring.scorer import ScorerInputs
from tests.tiny import build_random_examples, save_checkpoint

from .report import print_table, use_empty_home
from .shapes import BACKBONE_CONFIGS, XXLARGE
from .step import build_scorer

_ROOT = Path(__file__).parents[1]


def measure_activation_gigabytes(lengths: list[list[int]], *, checkpointed: bool) -> float:
    """Count the bf16 activations that the GPU code path saves, on a CPU, and extrapolate to 48 layers."""
    storages: dict[int, torch.UntypedStorage] = {}

    def record_storage(tensor: torch.Tensor) -> None:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    byte_counts = []
    for depth in (3, 5):
        config = AutoConfig.for_model(
            **BACKBONE_CONFIGS[XXLARGE] | {"num_hidden_layers": depth, "vocab_size": 1000}
        )
        encoder = pack_encoder(AutoModel.from_config(config)).to(torch.bfloat16)
        encoder.forward = partial(encoder.forward, fused=True)
        scorer = build_scorer(encoder, 120, checkpointed=checkpointed)
        with torch.autograd.graph.saved_tensors_hooks(record_storage, lambda _: torch.empty(0)):
            scorer(encoder, ScorerInputs(build_random_examples(lengths)), range(len(lengths)))
        byte_counts.append(sum(storage.nbytes() for storage in storages.values()))
        storages.clear()
    return (byte_counts[1] + (byte_counts[1] - byte_counts[0]) / 2 * 43) / 1e9


def run_entry_point(name: str, home: str, /, **parameters: object) -> tuple[str, int, float]:
    """Run the entry point `name`, and return it with its seconds and its processes' peak memory in GB.

    A search's first actor is killed once a trial has reported a step.
    """
    command = [sys.executable, "-m", "mlflow", "run", _ROOT, "-e", name, "--env-manager", "local"]
    start = time.perf_counter()
    process = psutil.Popen([*command, *(f"-P{key}={value}" for key, value in parameters.items())])
    peak = 0
    is_kill_pending = name == "tune"
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            children = process.children(recursive=True)
            # PSS counts a page that processes share once.
            peak = max(peak, sum(child.memory_full_info().pss for child in children))
            logs = [
                json.loads(path.read_text())["trials"] for path in Path(home).glob("searches/*/trials.json")
            ]
            if is_kill_pending and any(
                step for trials in logs for trial in trials for step, _ in trial["history"]
            ):
                next(child for child in children if child.cmdline()[0].startswith("ray::TrialWorker")).kill()
                is_kill_pending = False
        time.sleep(1)
    if process.returncode:
        raise SystemExit(process.returncode)
    return name, round(time.perf_counter() - start), peak / 1e9


def run_search_to_submission(home: str, layer_count: int, trial_count: int) -> None:
    sizes = BACKBONE_CONFIGS[XXLARGE] | {"initializer_range": 0.02, "num_hidden_layers": layer_count}
    with get_context("spawn").Pool(1) as pool:  # A separate process releases its memory.
        pool.apply(save_checkpoint, ("deberta-v2", backbone := Path(home, "backbone")), sizes)
    (data := Path(home, "data")).mkdir()
    for split in ("train", "dev"):
        lines = (SAMPLE_DIRECTORY / f"{split}.jsonl").read_text().splitlines(keepends=True)
        (data / f"{split}.jsonl").write_text(
            next(line for line in lines if len(json.loads(line)["choices"]) == 4)
        )
    (space := Path(home, "space.yaml")).write_text("learning_rate: {low: 1e-4, high: 1e-3, log: true}")
    settings = {"data": data, "graph": SAMPLE_DIRECTORY / "graph.csv", "backbone": backbone, "space": space}
    settings |= {"epochs": 2, "activation_checkpointing": True, "name": "xxlarge", "keep_best": 2}
    settings |= {"trials": trial_count, "trials_per_device": trial_count}
    rows = [run_entry_point("tune", home, recipe="paper-deberta-xxlarge-obqa", **settings)]
    subprocess.run([sys.executable, "-m", "mvpqa", "promote", "models:/xxlarge/2"], check=True)
    members = "models:/xxlarge@champion models:/xxlarge/1"
    rows.append(run_entry_point("ensemble", home, models=members, method="mean"))
    files = {"questions": data / "dev.jsonl", "out": (submission := Path(home, "submission.csv"))}
    rows.append(run_entry_point("submit", home, model="models:/ensemble/1", data="obqa", **files))
    title = f"{trial_count} trials of {layer_count} layers, submitted as {submission.read_text().strip()}"
    print_table(title, ["Entry point", "Seconds", "Peak host GB"], rows)
    runs = mlflow.search_runs(filter_string="tags.trial LIKE '%'", output_format="list")
    tag_names = "trial", "outcome", "restarts", "device_used", "attention_used"
    print_table("Trials", tag_names, sorted([run.data.tags.get(n, "0") for n in tag_names] for run in runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=48)
    parser.add_argument("--trials", type=int, default=8)
    options = parser.parse_args()
    with use_empty_home() as home:
        run_search_to_submission(home, options.layers, options.trials)

    batches = {
        "Two questions of four rows of 64 tokens": [[64] * 4] * 2,
        "One of four rows of 400": [[400] * 4],
    }
    rows = [
        (name, *(measure_activation_gigabytes(lengths, checkpointed=flag) for flag in (False, True)))
        for name, lengths in batches.items()
    ]
    print_table("GB kept for the backward pass", ["Micro-batch", "Plain", "Checkpointed"], rows)


if __name__ == "__main__":
    main()
