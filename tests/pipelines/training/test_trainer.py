import mlflow
import pytest
import torch
from torch.nn.functional import cross_entropy

from mvpqa.pipelines.preparation.initialization import build_scorer
from mvpqa.pipelines.preparation.objective import ChoiceObjective
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.train import train
from mvpqa.pipelines.training.checkpoint import Checkpoint
from mvpqa.pipelines.training.launcher import train_task
from mvpqa.pipelines.training.schedule import Schedule
from mvpqa.pipelines.training.trainer import Trainer
from tests.pipelines.support import get_metric_history, prepare_training


@pytest.mark.parametrize("max_norm", [0.5, 0])
def test_engine_with_accumulation_equals_a_plain_loop_on_whole_batches(tiny_settings, max_norm):
    overrides = {"batch_tokens": 200, "gradient_clipping": max_norm, "weight_decay": 0.1, "patience": "none"}
    recipe = load_recipe(**tiny_settings, **overrides)
    data, backbone = prepare_training(recipe)
    task = data.task
    states = train_task(task, backbone)
    reference = build_scorer(recipe, next(states).config, backbone.encoder)
    initial = Checkpoint.load(task.checkpoint_path)
    reference.load_state_dict(initial.weights)
    assert [state.step for state in states] == [3, 6, 9, 12]

    schedule = Schedule(recipe, [sum(map(len, example)) for example in task.train.inputs.examples])
    param_groups = [
        {"params": reference.prefix.parameters(), "lr": recipe.learning_rate},
        {"params": reference.head.parameters(), "lr": recipe.head_learning_rate},
    ]
    optimizer = torch.optim.AdamW(param_groups, weight_decay=0.1)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, schedule.get_lr_factor)
    for indices in map(schedule.get_batch, range(12)):
        labels = torch.tensor(task.train.labels)[indices]
        logits = reference(backbone.encoder, task.train.inputs, indices)
        for row, index in enumerate(indices):
            graph_scores = torch.tensor(task.train.graph_scores[index])
            logits[row, : len(graph_scores)] += initial.state.graph_weight * graph_scores
        cross_entropy(logits, labels).backward()
        if max_norm:
            torch.nn.utils.clip_grad_norm_(reference.parameters(), max_norm)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
    checkpoint = Checkpoint.load(task.checkpoint_path)
    torch.testing.assert_close(checkpoint.weights, dict(reference.state_dict()), atol=2e-4, rtol=0)
    # Adam's update does not depend on the gradient's scale, but its moments do.
    expected_state = optimizer.state_dict()["state"]
    torch.testing.assert_close(checkpoint.optimizer_state, expected_state, atol=1e-5, rtol=1e-2)


def test_ranks_partition_each_batch(tiny_settings, monkeypatch):
    data, backbone = prepare_training(load_recipe(**tiny_settings))
    trainer = Trainer(data.task, backbone)
    trainer.start_engine()
    trainer.world_size = 2
    compute_loss = ChoiceObjective.compute_loss
    indices_by_rank = {0: [], 1: []}

    def record_indices(objective, model, encoder, indices, step):
        indices_by_rank[trainer.rank] += indices
        return compute_loss(objective, model, encoder, indices, step)

    monkeypatch.setattr(ChoiceObjective, "compute_loss", record_indices)
    for rank in indices_by_rank:
        trainer.rank = rank
        trainer.state.step = 0
        trainer.train_step()
    assert [len(indices) for indices in indices_by_rank.values()] == [4, 4]
    assert sorted(indices_by_rank[0] + indices_by_rank[1]) == sorted(trainer.schedule.get_batch(0))


def test_early_stopping_keeps_step_0_if_no_step_improves_on_it(tiny_settings):
    result = train(**tiny_settings | {"epochs": 9}, learning_rate=0, head_learning_rate=0, patience=2)
    assert [step for step, _ in get_metric_history(result["run_id"], "dev_accuracy")] == [0, 3, 6]
    assert mlflow.get_run(result["run_id"]).data.metrics["best_step"] == 0
