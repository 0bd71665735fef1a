import pytest
import torch

from mvpqa.models.scoring.config import ScorerConfig
from mvpqa.models.scoring.prefix import build_prefix
from mvpqa.models.scoring.scorer import Scorer, ScorerInputs, predict_probabilities
from tests.models.helpers import EXAMPLES, build_scorer, load_encoder
from tests.tiny import build_random_examples


def test_duplicate_choices_get_identical_probabilities(tiny_checkpoint):
    encoder = load_encoder(tiny_checkpoint("bert"))
    examples = list(EXAMPLES)
    examples[2] = [*examples[2], examples[2][0]]
    scorer = build_scorer(encoder, ScorerConfig("first+choice", 3, 3, 4))
    predictions = predict_probabilities([scorer], encoder, ScorerInputs(examples), range(5), 200)
    probabilities = {index: rows[0] for index, rows in predictions}
    assert [len(probabilities[index]) for index in range(5)] == [3, 2, 6, 5, 2]
    assert probabilities[2][0] == probabilities[2][5]
    assert probabilities[2].sum().item() == pytest.approx(1)


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
def test_sharing_frozen_layers_preserves_each_scorers_probabilities(tiny_checkpoint, family):
    encoder = load_encoder(tiny_checkpoint(family))
    configs = [
        ScorerConfig("first", 3, 1, 4),
        ScorerConfig("first+choice", 3, 3, 2),
        ScorerConfig("first+choice", 2, 1, 5),
    ]
    scorers = [Scorer(c, build_prefix("table", c.tuned_layers, c.prefix_length, 32), 32) for c in configs]
    inputs = ScorerInputs(build_random_examples([[9, 14, 7], [30, 12]]))
    calls = []
    with encoder.layers[0].register_forward_hook(lambda *_: calls.append(1)):
        actual = dict(predict_probabilities(scorers, encoder, inputs, [0, 1], 1000))
    assert len(calls) == 2  # Once with the second scorer's prefix, and once for the other two.
    for scorer_index, scorer in enumerate(scorers):
        for question_index in (0, 1):
            expected = scorer(encoder, inputs, [question_index])[0].double().softmax(0)
            torch.testing.assert_close(actual[question_index][scorer_index], expected, atol=1e-5, rtol=0)
