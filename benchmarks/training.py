"""Times the default recipe against PEFT: an epoch, a whole run, prediction and time to accuracy."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from statistics import harmonic_mean

import numpy as np
from transformers import AutoModelForSequenceClassification

from mvpqa.infra.settings import get_home_directory
from mvpqa.models.encoder.backbone import Backbone
from mvpqa.models.inputs.tokenization import Example
from mvpqa.models.scoring.scorer import ScorerInputs
from mvpqa.pipelines.config.recipe import Recipe
from mvpqa.pipelines.featurization.builder import build_features
from mvpqa.pipelines.inference.bundle import ModelBundle
from mvpqa.pipelines.inference.predictor import Predictor
from mvpqa.pipelines.path_scoring.view_features import FEATURE_NAMES
from mvpqa.pipelines.preparation.choice_task import ChoiceData, prepare_choice_data
from mvpqa.pipelines.preparation.initialization import build_scorer, build_scorer_config
from mvpqa.pipelines.preparation.objective import ChoiceObjective
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.preparation.task import load_recipe_backbone
from mvpqa.pipelines.preparation.warm_start import build_lineage
from mvpqa.pipelines.training.launcher import train_task

from .peers import PeftScorer, predict_scores
from .peft_hour import PeftTrainer, record_peft_curves
from .real_questions import load_commonsense_qa
from .report import print_ratios, print_table, time_call, use_empty_home
from .shapes import MINILM
from .step import build_peer_step

_BATCH_SIZE = 8
_TOLERANCE = 1e-6
# The sides of a comparison alternate this often, as a shared machine's speed drifts.
_ROUND_COUNT = 8
_SORTS_BY_LENGTH = {"PEFT, dynamic padding": False, "PEFT, length-sorted batches": True}


def prepare_data(recipe: Recipe) -> tuple[ChoiceData, Backbone]:
    features = build_features(recipe)
    backbone = load_recipe_backbone(recipe)
    return prepare_choice_data(recipe, features, backbone), backbone


def build_peer(recipe: Recipe) -> PeftScorer:
    classifier = AutoModelForSequenceClassification.from_pretrained(recipe.backbone, num_labels=1)
    return PeftScorer(classifier, recipe.prefix_length)


def order_examples(examples: Sequence[Example], by_length: bool) -> Sequence[Example]:
    return sorted(examples, key=lambda example: max(map(len, example))) if by_length else examples


def split_into_rounds[T](items: Sequence[T]) -> list[list[T]]:
    """Distribute whole batches of `items` round-robin, so that rounds cost about the same."""
    batches = [*batched(items, _BATCH_SIZE)]
    return [[*chain(*batches[index::_ROUND_COUNT])] for index in range(_ROUND_COUNT)]


def time_peer_epoch(peer: PeftScorer, examples: Sequence[Example], by_length: bool) -> float:
    train_step = build_peer_step(peer)
    order = order_examples(examples, by_length)
    return time_call(lambda: [train_step(batch) for batch in batched(order, _BATCH_SIZE)])


def time_peer_prediction(peer: PeftScorer, examples: Sequence[Example], by_length: bool) -> float:
    return time_call(lambda: predict_scores(peer, examples, sort_by_length=by_length, batch_size=_BATCH_SIZE))


def time_epoch(graph: str) -> None:
    """Time only the steps. With a warm cache, their cost does not depend on `readout_layer`."""
    settings = {"train_size": 32, "epochs": 2, "readout_layer": 19, "patience": "none"}
    with use_empty_home():
        data, backbone = prepare_data(load_recipe("roberta-large", data="csqa", graph=graph, **settings))
        dev = ChoiceObjective(ScorerInputs(data.task.dev.inputs.examples[:2]), labels=[0, 0])
        *_, state = train_task(replace(data.task, dev=dev), backbone)
    speeds = [point["questions_per_second"] for _, point in state.history if "train_loss" in point]
    warm_speeds = speeds[len(speeds) // 2 :]
    peer = build_peer(data.task.recipe)
    examples = data.task.train.inputs.examples
    time_peer_epoch(peer, examples[:2], by_length=False)
    times = {"mvpqa": len(examples) / harmonic_mean(warm_speeds)}
    for name, by_length in _SORTS_BY_LENGTH.items():
        times[name] = time_peer_epoch(peer, examples, by_length)
    print_ratios(f"An epoch of {len(examples)} questions with RoBERTa-large, cache warm", times)


def time_whole_run(graph: str) -> None:
    """Time a cold run. PEFT's time is extrapolated from 32 questions of each split, with no start-up."""
    settings = {"data": "obqa", "graph": graph, "template": "pair"}  # The template that PEFT's users write.
    settings |= {"train_size": 400, "epochs": 5, "evaluations_per_epoch": 1, "patience": "none"}
    settings["tuned_layers"] = 2  # The layers below are cached.
    arguments = [f"{key}={value}" for key, value in settings.items()]
    command = [sys.executable, "-m", "mvpqa", "train", "roberta-base", *arguments]
    with use_empty_home():
        times = {"mvpqa": time_call(lambda: subprocess.run(command, check=True))}
        task = prepare_data(load_recipe("roberta-base", **settings))[0].task
    peer = build_peer(task.recipe)
    train, dev = (objective.inputs.examples for objective in (task.train, task.dev))
    for name, by_length in _SORTS_BY_LENGTH.items():
        epoch_seconds = time_peer_epoch(peer, train[:32], by_length) * len(train) / 32
        evaluation_seconds = time_peer_prediction(peer, dev[:32], by_length) * len(dev) / 32
        times[name] = 5 * epoch_seconds + 6 * evaluation_seconds
    title = "A cold `mvp train` with two layers of RoBERTa-base: 400 of OpenBookQA, five epochs"
    print_ratios(title, times)


def time_prediction(graph: str) -> None:
    """Time mvpqa from raw questions, and PEFT from tokens. PEFT reads both views, through every layer."""
    same_work = {"views": "multi", "path_scorer": False, "readout_layer": "last", "tuned_layers": "all"}
    rounds: dict[str, list[Callable[[], object]]] = {}
    for name, settings in {"mvpqa's default model": {}, "mvpqa": same_work}.items():
        data, backbone = prepare_data(load_recipe(data="csqa", graph=graph, **settings))
        task = data.task
        scorer = build_scorer(task.recipe, build_scorer_config(task, backbone), backbone.encoder)
        view_weights = dict.fromkeys(FEATURE_NAMES[task.recipe.view_features], 1.0)
        path_scorer = data.path_fit and replace(data.path_fit.scorer, view_weights=view_weights)
        components = data.features.retriever, task.row_tokenizer, task.backbone, scorer, None, path_scorer
        bundle = ModelBundle(task.recipe, *components)
        bundle = replace(bundle, retriever=bundle.pruned_retriever)  # As a stored model has it.
        predictor = Predictor([bundle], build_lineage(task.recipe, task.lineage_tags, {}))
        predictor.load_backbones()
        parts = split_into_rounds(data.features.dataset.dev)
        rounds[name] = [partial(predictor.predict, part) for part in parts]
    predict = partial(predict_scores, build_peer(task.recipe), sort_by_length=False, batch_size=_BATCH_SIZE)
    for name, by_length in _SORTS_BY_LENGTH.items():
        parts = split_into_rounds(order_examples(task.dev.inputs.examples, by_length))
        rounds[name] = [partial(predict, part) for part in parts]
    seconds = np.sum([[*map(time_call, calls)] for calls in zip(*rounds.values(), strict=True)], axis=0)
    times = dict(zip(rounds, seconds.tolist(), strict=True))
    print_ratios(f"Predicting {len(task.dev.inputs):,} questions with MiniLM", times)


def time_to_accuracy(graph: str) -> None:
    """Time mvpqa with its path scorer, probes, cache, head and evaluations, and only the steps of PEFT."""
    start_time = time.perf_counter()
    with use_empty_home():
        train, dev = load_commonsense_qa(graph, MINILM)
    retrieval_times = {"PEFT's text views": time.perf_counter() - start_time}
    rate, *curves = record_peft_curves(train, dev, get_home_directory() / "benchmarks")
    target = max(accuracy for curve in curves for _, accuracy in curve)
    peers = [PeftTrainer(train, fitted_head=fitted_head) for fitted_head in (False, True)]

    def time_peer_steps() -> list[list[float]]:
        return [[peer.time_step(by_length=by_length) for by_length in (False, True)] for peer in peers]

    earlier_step_times = time_peer_steps()
    history = []
    with use_empty_home():
        recipe = load_recipe(data="csqa", graph=graph)
        retrieval_times["mvpqa"] = time_call(partial(build_features, recipe))
        start_time = time.perf_counter()
        data, backbone = prepare_data(recipe)
        for state in train_task(data.task, backbone):
            if state.evaluated_step == state.step:
                history.append((time.perf_counter() - start_time, state.best_ranking_key[0]))
                if state.best_ranking_key[0] >= target - _TOLERANCE:
                    break
    mean_step_times = np.mean([earlier_step_times, time_peer_steps()], axis=0).tolist()
    print_ratios("Retrieval from the files, which the times below exclude", retrieval_times)
    rows = [(round(elapsed), f"{accuracy:.1%}") for elapsed, accuracy in history]
    print_table("mvpqa's best so far", ["Seconds", "Dev accuracy"], rows)

    for fitted_head, peer, curve, step_times in zip(
        (False, True), peers, curves, mean_step_times, strict=True
    ):
        head_seconds = peer.time_head_fit()
        rows = []
        best_accuracy = 0
        for step_count, accuracy in curve:
            if accuracy > best_accuracy:
                best_accuracy = accuracy
                peer_times = [head_seconds + step_count * step_time for step_time in step_times]
                elapsed = next((point[0] for point in history if point[1] >= accuracy - _TOLERANCE), None)
                cells = ["never", "", ""]
                if elapsed:
                    cells = [round(elapsed), *(f"{peer_time / elapsed:.1f}x" for peer_time in peer_times)]
                rows.append((f"{accuracy:.1%}", round(peer_times[0]), *cells))
        title = f"Seconds to each new best of PEFT{' with a fitted head' * fitted_head}, at the rate {rate:g}"
        print_table(title, ["Dev accuracy", "PEFT", "mvpqa", "Ratio", "With length-sorted batches"], rows)


def main() -> None:
    parts = {"epoch": time_epoch, "whole_run": time_whole_run, "prediction": time_prediction}
    parts["time_to_accuracy"] = time_to_accuracy
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--graph", default="conceptnet")
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options.graph)


if __name__ == "__main__":
    main()
