import pytest

from mvpqa.pipelines.config.recipe import Recipe
from mvpqa.pipelines.training.schedule import Schedule


def test_epochs_are_shuffled_and_the_learning_rate_warms_up_and_decays():
    token_counts = [1, 1, 1, 50, 1, 1, 1, 1, 1, 1]
    schedule = Schedule(Recipe(batch_size=3, epochs=2, warmup=0.25), token_counts)
    epochs = [
        [index for step in steps for index in schedule.get_batch(step)] for steps in (range(4), range(4, 8))
    ]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(10))
    assert epochs[0] != epochs[1]
    assert all(3 in Schedule(Recipe(batch_size=3, seed=seed), token_counts).get_batch(0) for seed in range(5))
    assert [6 * schedule.get_lr_factor(step) for step in range(8)] == pytest.approx([3, 6, 6, 5, 4, 3, 2, 1])


def test_automatic_epoch_count_falls_with_the_training_set_size():
    schedules = [Schedule(Recipe(), [1] * question_count) for question_count in (260, 4957, 9741, 33410)]
    assert [schedule.total_steps / schedule.steps_per_epoch for schedule in schedules] == [10, 2, 1, 1]


def test_resumed_run_keeps_its_planned_steps():
    assert Schedule(Recipe(), [1] * 80, planned_steps=30).total_steps == 30
