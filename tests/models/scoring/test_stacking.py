import pytest
import torch

from mvpqa.models.scoring.stacking import add_logits, fit_stacking


@pytest.mark.parametrize("expected", [(1.5, 0.05), (0.05, 2.0), (0.7, 0.4)])
def test_weights_that_drew_the_labels_are_recovered(expected):
    generator = torch.Generator().manual_seed(0)
    text, graph = torch.randn(2, 4000, 4, generator=generator)
    text[::2, 3] = graph[::2, 3] = -torch.inf
    labels = (expected[0] * text + expected[1] * graph).softmax(1).multinomial(1, generator=generator)[:, 0]
    assert fit_stacking(text, graph, labels)[:2] == pytest.approx(expected, abs=0.1)


def test_weights_of_features_have_either_sign():
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(4000, 4, 2, generator=generator, dtype=torch.float64)
    logits = features @ features.new_tensor([-1.5, 0.5])
    labels = logits.softmax(1).multinomial(1, generator=generator)[:, 0]
    stacking = fit_stacking(None, torch.zeros(4000, 4), labels, features)
    assert stacking.feature_weights == pytest.approx([-1.5, 0.5], abs=0.1)


def test_added_logits_equal_a_softmax_of_the_sum():
    logits = torch.tensor([1.0, -2.0, 0.5], dtype=torch.float64)
    offsets = [0.0, 900.0, 899.0]
    torch.testing.assert_close(
        add_logits(logits.softmax(0), offsets), (logits + torch.tensor(offsets)).softmax(0)
    )
