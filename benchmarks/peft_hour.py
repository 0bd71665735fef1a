"""The dev accuracy that PEFT reaches in an hour of one core, at the best of three learning rates.

A short timing turns the hour into a number of steps. The learning curve is then recorded by step, so that
it can resume, is independent of the machine's load, and may use faster kernels for the same gradients.
Evaluations are not counted in the hour.
"""

import json
import math
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForSequenceClassification

from mvpqa.infra.files import write_atomically
from mvpqa.models.encoder.linear import FrozenLinear
from mvpqa.pipelines.config.recipe import Recipe

from .peers import PeftScorer, PeftWithFittedHead, get_trainable_parameters, predict_scores
from .real_questions import Split
from .report import time_call
from .shapes import MINILM

_LEARNING_RATES = (3e-3, 1e-2, 3e-2)
_CURVE_POINTS = 10
_TIMED_STEPS = 10
_WARMUP_STEPS = 50
_HEAD_QUESTIONS = 2000
_DEFAULTS = Recipe()

Curve = list[tuple[int, float]]  # Steps and dev accuracy.


class PeftTrainer:
    def __init__(self, train: Split, *, fitted_head: bool = False) -> None:
        torch.manual_seed(0)
        classifier = AutoModelForSequenceClassification.from_pretrained(MINILM, num_labels=1)
        self.peer = (PeftWithFittedHead if fitted_head else PeftScorer)(classifier, _DEFAULTS.prefix_length)
        self.examples = train.examples
        self.labels = torch.tensor(train.labels)
        self.weights = torch.nn.ParameterList(get_trainable_parameters(self.peer))
        # The fitted head is the last of the weights, and learns at mvpqa's rate for it.
        groups = [self.weights[:-1], self.weights[-1:]] if fitted_head else [self.weights]
        self.optimizer = torch.optim.AdamW([{"params": group} for group in groups], weight_decay=0.0)

    def fit_head(self, question_count: int = _HEAD_QUESTIONS) -> None:
        if isinstance(self.peer, PeftWithFittedHead):
            indices = torch.cat(self.get_batches(-1)[: question_count // _DEFAULTS.batch_size])
            self.peer.fit_head([self.examples[index] for index in indices], self.labels[indices])

    def time_head_fit(self) -> float:
        """Return the seconds that `fit_head` takes, extrapolated from a tenth of its questions."""
        return 10 * time_call(lambda: self.fit_head(_HEAD_QUESTIONS // 10))

    def get_batches(self, epoch: int) -> tuple[torch.Tensor, ...]:
        order = torch.randperm(len(self.labels), generator=torch.Generator().manual_seed(epoch))
        return order.split(_DEFAULTS.batch_size)

    def train_step(self, batch: torch.Tensor, chunk_count: int = 1) -> None:
        for chunk in batch.chunk(chunk_count):
            scores = self.peer([self.examples[index] for index in chunk])
            (cross_entropy(scores, self.labels[chunk], reduction="sum") / len(batch)).backward()
        torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def time_step(self, *, by_length: bool = False) -> float:
        batches = self.get_batches(0)
        if by_length:
            lengths = torch.tensor([max(map(len, example)) for example in self.examples])
            batches = lengths.argsort().split(_DEFAULTS.batch_size)
        self.train_step(batches[0])
        sample = [batches[int((n + 0.5) / _TIMED_STEPS * len(batches))] for n in range(_TIMED_STEPS)]
        return time_call(lambda: [*map(self.train_step, sample)]) / _TIMED_STEPS

    def _replace_frozen_linears(self) -> None:
        for parent in list(self.peer.modules()):
            for name, child in parent.named_children():
                if type(child) is torch.nn.Linear and not child.weight.requires_grad:
                    setattr(parent, name, FrozenLinear(child.weight, child.bias))

    def record_curve(self, dev: Split, rate: float, steps: int, points: int, directory: Path) -> Curve:
        """Return the dev accuracy after each of the first `points` tenths of a run of `steps` steps."""
        path = directory / f"{type(self.peer).__name__}-{steps}-{rate:g}.pt"
        state: dict[str, Any] = torch.load(path) if path.exists() else {"curve": []}
        curve = state["curve"]
        if len(curve) >= points:
            return curve[:points]
        self._replace_frozen_linears()
        self.fit_head()  # When resuming too, for the features' means and scales.
        if curve:
            self.weights.load_state_dict(state["weights"])
            self.optimizer.load_state_dict(state["optimizer"])
        while len(curve) < points:
            start, stop = (steps * point // _CURVE_POINTS for point in (len(curve), len(curve) + 1))
            for step in range(start, stop):
                peaks = rate, _DEFAULTS.head_learning_rate
                for group, peak in zip(self.optimizer.param_groups, peaks, strict=False):
                    group["lr"] = peak * min((step + 1) / _WARMUP_STEPS, 1 - step / steps)
                epoch, index = divmod(step, math.ceil(len(self.labels) / _DEFAULTS.batch_size))
                self.train_step(self.get_batches(epoch)[index], chunk_count=_DEFAULTS.batch_size)
            predictions = predict_scores(self.peer, dev.examples, sort_by_length=True).argmax(1)
            curve.append((stop, (predictions == torch.tensor(dev.labels)).float().mean().item()))
            print(f"{path.stem}: {curve[-1][1]:.1%} at step {stop:,}", flush=True)
            state |= {"weights": self.weights.state_dict(), "optimizer": self.optimizer.state_dict()}
            with write_atomically(path) as temp_path:
                torch.save(state, temp_path)
        return curve


def record_peft_curves(train: Split, dev: Split, directory: Path) -> tuple[float, Curve, Curve]:
    """Return the best rate after a tenth of the hour, its whole curve, and two tenths with a fitted head."""
    if not (steps_path := directory / "steps.json").exists():
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        with write_atomically(steps_path) as temp_path:
            temp_path.write_text(json.dumps(round(3600 / PeftTrainer(train).time_step())))
        torch.set_num_threads(thread_count)
    steps = json.loads(steps_path.read_text())
    rate = max(
        _LEARNING_RATES, key=lambda rate: PeftTrainer(train).record_curve(dev, rate, steps, 1, directory)
    )
    curve = PeftTrainer(train).record_curve(dev, rate, steps, _CURVE_POINTS, directory)
    return rate, curve, PeftTrainer(train, fitted_head=True).record_curve(dev, rate, steps, 2, directory)
