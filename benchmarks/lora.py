"""Trains LoRA in place of the prefix: on the same layers and batches, from the head alone.

The arguments are those of `mvp train`. The adapters have rank 8, on all four linear layers.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from mvpqa.models.encoder.linear import FrozenLinear
from mvpqa.models.inputs.tokenization import count_tokens
from mvpqa.pipelines.cli.app import parse_recipe
from mvpqa.pipelines.evaluation.metrics import Comparison
from mvpqa.pipelines.preparation.objective import ChoiceObjective
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.training.schedule import Schedule
from mvpqa.pipelines.training.trainer import Trainer

from .report import print_table
from .training import prepare_data

_RANK = 8
_LEARNING_RATE = 1e-3


class Adapter(nn.Module):
    """Adds a low-rank product, initially zero, to the output of `linear`."""

    def __init__(self, linear: FrozenLinear) -> None:
        super().__init__()
        output_size, input_size = linear.weight.shape
        self.down = nn.Parameter(torch.randn(input_size, _RANK) / input_size**0.5)
        self.up = nn.Parameter(torch.zeros(_RANK, output_size))
        linear.register_forward_hook(lambda _, arguments, outputs: self(outputs, *arguments))

    def forward(self, outputs: Tensor, inputs: Tensor, output_slice: slice = slice(None)) -> Tensor:
        return outputs + (inputs.float() @ self.down @ self.up[:, output_slice]).to(outputs.dtype)


def attach_adapters(trainer: Trainer) -> nn.Module:
    config = trainer.scorer.config
    layers = trainer.encoder.layers[config.frozen_layer_count : config.readout_layer]
    # Absorbed projections would bypass the adapters of the keys and values.
    vars(layers[-1])["_should_absorb_projections"] = lambda *_: False
    linears = [module for module in layers.modules() if isinstance(module, FrozenLinear)]
    return nn.ModuleList(map(Adapter, linears)).to(trainer.encoder.device)


def evaluate_dev(trainer: Trainer) -> tuple[np.ndarray, float]:
    """Return whether each dev question is answered correctly, and the mean loss."""
    dev = cast("ChoiceObjective", trainer.dev)
    result = dev.evaluate(trainer.scorer, trainer.encoder, range(len(dev.inputs)), trainer.max_batch_tokens)
    rows = result.outputs["dev"].split([*map(len, dev.inputs.examples)])
    return np.equal([int(row.argmax()) for row in rows], dev.labels), result.metrics["dev_loss"]


def train_adapters(trainer: Trainer, schedule: Schedule) -> None:
    modules = attach_adapters(trainer), trainer.scorer.head
    optimizer = torch.optim.AdamW([{"params": m.parameters()} for m in modules], weight_decay=0)
    peaks = _LEARNING_RATE, trainer.recipe.head_learning_rate
    for step in range(schedule.total_steps):
        for group, peak in zip(optimizer.param_groups, peaks, strict=True):
            group["lr"] = peak * schedule.get_lr_factor(step)
        batch = schedule.get_batch(step)
        optimizer.zero_grad()
        (trainer.train.compute_loss(trainer.scorer, trainer.encoder, batch, step) / len(batch)).backward()
        nn.utils.clip_grad_norm_(nn.ModuleList(modules).parameters(), trainer.recipe.gradient_clipping)
        optimizer.step()


def main() -> None:
    name, settings = parse_recipe(sys.argv[1:], {})
    recipe = load_recipe(name, **settings)
    torch.manual_seed(recipe.seed)
    data, backbone = prepare_data(load_recipe(name, **settings | {"epochs": 0, "prefix_length": 0}))
    with tempfile.TemporaryDirectory() as directory:
        trainer = Trainer(replace(data.task, checkpoint_path=Path(directory, "checkpoint")), backbone)
    trainer.start_engine()  # Evaluation needs its process group.
    head_outcomes, head_loss = evaluate_dev(trainer)
    train_adapters(trainer, Schedule(recipe, [*map(count_tokens, trainer.train.inputs.examples)]))
    outcomes, loss = evaluate_dev(trainer)
    rows = [
        ("The head alone", f"{head_outcomes.mean():.1%}", head_loss, ""),
        ("LoRA", f"{outcomes.mean():.1%}", loss, str(Comparison.from_outcomes(outcomes, head_outcomes))),
    ]
    print_table("The last step, on dev", ["Model", "Accuracy", "Loss", "Gain"], rows)


if __name__ == "__main__":
    main()
