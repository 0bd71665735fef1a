import pytest
import torch
from torch.testing import assert_close

from mvpqa.models.scoring.config import ScorerConfig
from mvpqa.models.scoring.fine_tuning import TunedWeights
from mvpqa.models.scoring.prefix import build_prefix
from mvpqa.models.scoring.scorer import Scorer
from tests.models import reference
from tests.models.helpers import EXAMPLES, compute_row_scores, load_encoder


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v1", "deberta-unshared"])
@pytest.mark.parametrize("checkpointed", [False, True])
def test_adam_steps_match_transformers_and_leave_the_encoder_unchanged(tiny_checkpoint, family, checkpointed):
    encoder = load_encoder(tiny_checkpoint(family))
    model = reference.load_model(tiny_checkpoint(family))
    initial_state = {name: weight.clone() for name, weight in encoder.state_dict().items()}
    config = ScorerConfig("first+choice", 3, 3, 0)
    tuned = TunedWeights.from_encoder(encoder, 3)
    scorer = Scorer(config, build_prefix("table", 3, 0, 32), 32, tuned, checkpointed=checkpointed)
    frozen_patterns = ("encoder.rel_", "encoder.LayerNorm", ".pos_", "pooler")
    reference_weights = [
        weight.requires_grad_()
        for name, weight in model.named_parameters()
        if not any(pattern in name for pattern in frozen_patterns)
    ]

    def run_steps(weights, compute_scores):
        optimizer = torch.optim.Adam(weights, lr=1e-3, eps=1e-4)
        history = []
        for _ in range(3):
            history.append(scores := compute_scores())
            optimizer.zero_grad()
            (scores @ torch.linspace(-1, 1, len(scores))).backward()
            optimizer.step()
        return torch.stack(history)

    actual = run_steps(tuned.parameters(), lambda: compute_row_scores(scorer, encoder))
    expected = run_steps(reference_weights, lambda: reference.compute_scores(model, scorer, EXAMPLES))
    assert_close(actual, expected, atol=1e-4, rtol=1e-3)
    assert (actual[2] - actual[0]).abs().max() > 0.01
    assert_close(encoder.state_dict(), initial_state, atol=0, rtol=0)
