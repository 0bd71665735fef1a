"""Steps through the DeepSpeed engine: shared by trials, with Triton's attention, and with no read-back."""

from pathlib import Path

import mlflow
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mvpqa.pipelines.featurization.builder import build_features
from mvpqa.pipelines.preparation.choice_task import prepare_choice_data
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from mvpqa.pipelines.preparation.task import load_recipe_backbone
from mvpqa.pipelines.train import train
from mvpqa.pipelines.training import shared_step
from mvpqa.pipelines.training.checkpoint import Checkpoint
from mvpqa.pipelines.training.launcher import train_task
from mvpqa.pipelines.training.trainer import Trainer
from mvpqa.pipelines.tuning.trial_runner import TrialRunner
from tests.pipelines.support import assert_same_run, write_learnable_questions
from tests.tiny import save_checkpoint


@pytest.fixture
def pass_sizes(monkeypatch):
    """The number of trials in each shared pass."""
    sizes = []
    score_together = shared_step.score_together

    def record_size(encoder, trials):
        sizes.append(len({trial.scorer for trial in trials}))
        return score_together(encoder, trials)

    monkeypatch.setattr(shared_step, "score_together", record_size)
    return sizes


def test_trials_that_share_passes_end_where_separate_runs_do(tiny_settings, tmp_path, pass_sizes):
    variants = [
        {"prefix_length": 3, "gradient_clipping": 0.1, "weight_decay": 0.1},
        {"learning_rate": 1e37},
        {"prefix_length": 9, "batch_size": 5, "epochs": 1, "seed": 1},
        {"seed": 2},  # It is dropped after its first steps, as a pruned trial is.
        {"tuned_layers": 1},  # Its passes start from another layer.
        {"learning_rate": 0.003, "views": "self"},  # It takes the first free slot.
    ]
    recipes = [load_recipe(**tiny_settings | {"patience": "none", "precision": "fp32"} | v) for v in variants]
    pending = [
        (number, {"recipe": recipe.model_dump(), "checkpoint": tmp_path / f"{number}.safetensors"})
        for number, recipe in enumerate(recipes)
    ]
    runner = TrialRunner({"CPU": 1}, use_ray_train=False)
    running, outcomes = {}, {}
    while pending or running:
        while pending and len(running) < 5:
            running.update([pending.pop(0)])
        for number, result in runner.advance(running).items():
            if "error" in result or result["completed"] or (number == 3 and result["percent"]):
                outcomes[number] = result.get("error") or result["completed"]
                del running[number]
    assert "lower learning_rate" in outcomes.pop(1)
    assert outcomes == {0: True, 2: True, 3: False, 4: True, 5: True}
    assert max(pass_sizes) == 4

    backbone = load_recipe_backbone(recipes[0])
    for number in (0, 2, 4, 5):
        task = prepare_choice_data(recipes[number], build_features(recipes[number]), backbone).task
        list(train_task(task, backbone))
        actual, expected = map(Checkpoint.load, (tmp_path / f"{number}.safetensors", task.checkpoint_path))
        assert actual.state.step == expected.state.step > 0
        torch.testing.assert_close(actual.weights, expected.weights, atol=3e-4, rtol=0)
        torch.testing.assert_close(actual.optimizer_state, expected.optimizer_state, atol=1e-5, rtol=1e-2)


def start_trainers(settings, directory, count):
    recipe = load_recipe(**settings)
    backbone = load_recipe_backbone(recipe)
    features = build_features(recipe)
    paths = [directory / f"{number}.safetensors" for number in range(count)]
    trainers = [Trainer(prepare_choice_data(recipe, features, backbone, p).task, backbone) for p in paths]
    for trainer in trainers:
        trainer.start_engine()
    return trainers


def test_a_failed_shared_pass_is_repeated_as_separate_steps(tiny_settings, tmp_path, monkeypatch):
    *trainers, expected = start_trainers(tiny_settings | {"batch_tokens": 300}, tmp_path, 3)
    outcomes = iter([shared_step.score_together, None])

    def fail_second_pass(*arguments):
        if not (score_together := next(outcomes)):
            raise torch.OutOfMemoryError
        return score_together(*arguments)

    monkeypatch.setattr(shared_step, "score_together", fail_second_pass)
    assert shared_step.step_together(trainers) == {}
    assert not [*outcomes]
    expected.train_step()
    for trainer in trainers:
        torch.testing.assert_close(
            trainer.optimizer.state_dict()["state"], expected.optimizer.state_dict()["state"]
        )


@pytest.mark.parametrize("trial_count", [1, 2])
def test_a_step_under_the_engine_reads_no_tensor_value(tiny_settings, tmp_path, monkeypatch, trial_count):
    trainers = start_trainers(tiny_settings | {"batch_tokens": 400}, tmp_path, trial_count)
    assert shared_step.step_together(trainers) == {}
    reads = []

    class ReadLog(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator == torch.ops.aten.index.Tensor:  # Only a mask makes its shape depend on values.
                reads.extend(index for index in args[1] if index is not None and index.dtype == torch.bool)
            elif {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operator.tags}:
                reads.append(operator)
            return operator(*args, **kwargs or {})

    for name in ("tolist", "numpy", "cpu"):
        monkeypatch.setattr(torch.Tensor, name, lambda _, name=name: reads.append(name))
    with ReadLog():
        assert shared_step.step_together(trainers) == {}
        assert reads == []
        torch.ones(1).item()
    assert reads


@pytest.mark.slow
@pytest.mark.usefixtures("disable_report")
def test_training_with_triton_matches_pytorch_and_records_its_attention(tmp_path):
    pytest.importorskip("triton", reason="PyTorch has Triton only on Linux")

    Path("easy").mkdir()
    for split, numbers in (("train", range(2)), ("dev", range(2, 3))):
        write_learnable_questions(f"easy/{split}.csv", numbers)
    backbone = save_checkpoint("deberta-v2", tmp_path / "backbone", num_attention_heads=1)
    settings = {"data": "easy", "graph": "none", "backbone": backbone, "precision": "fp32", "head": "random"}
    settings |= {"epochs": 1, "batch_size": 1, "readout_layer": 2, "tuned_layers": 1, "prefix_length": 4}
    run_ids = {name: train(**settings, attention=name)["run_id"] for name in ("triton", "torch")}
    assert_same_run(*run_ids.values(), 1e-3)
    device_name = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    for name, run_id in run_ids.items():
        tags = mlflow.get_run(run_id).data.tags
        assert (tags["attention_used"], tags["device_used"]) == (name, device_name)
