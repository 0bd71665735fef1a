import numpy as np
import pytest

from mvpqa.pipelines.path_scoring.abstention import Abstention


def get_abstention_rates(margin, unlinked_share=0.0):
    """Return the rates on new answerable and unanswerable questions, whose answers lead by `margin`."""
    rng = np.random.default_rng(0)
    train, answerable, unanswerable = rng.exponential(size=(3, 2000, 4))
    train[:, 0] += margin
    answerable[:, 0] += margin
    train[: int(2000 * unlinked_share)] = 0
    abstention = Abstention.fit(train, np.zeros(2000, int))
    return [
        (abstention.estimate_probabilities(s) > abstention.threshold).mean()
        for s in (answerable, unanswerable)
    ]


@pytest.mark.parametrize("unlinked_share", [0, 0.1])
def test_strong_graph_catches_unanswerable_questions(unlinked_share):
    false_alarm_rate, caught_rate = get_abstention_rates(8, unlinked_share)
    assert false_alarm_rate < 0.03
    assert caught_rate > 0.9


@pytest.mark.parametrize(("margin", "unlinked_share"), [(0, 0), (0.5, 0), (2, 0), (8, 1)])
def test_weak_graph_raises_few_false_alarms(margin, unlinked_share):
    assert get_abstention_rates(margin, unlinked_share)[0] < 0.03
