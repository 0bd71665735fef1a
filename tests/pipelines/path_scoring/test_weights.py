import math
from collections import defaultdict

import numpy as np
import pytest

from mvpqa.pipelines.path_scoring.weights import PathWeights, pool_path_scores


def draw_weights(design, seed):
    rng = np.random.default_rng(seed)
    terms, slots = (
        values[rng.random(len(values)) < 0.7] for values in map(np.unique, (design.terms, design.slots))
    )
    slots = slots[slots != 0]
    lexical = rng.normal(0, 0.2, (len(terms), len(slots))).astype(np.float32)
    return PathWeights({name: rng.normal() for name in design.general}, terms, slots, lexical)


def test_scores_equal_a_plain_loop(labelled_design):
    design, _ = labelled_design
    weights = draw_weights(design, 0)
    rows = dict(zip(weights.terms, weights.lexical.astype(float), strict=True))
    sums = defaultdict(float)
    for index, path in enumerate(design.paths):
        score = sum(weights.general[name] * values[index] for name, values in design.general.items())
        is_own = design.term_query == design.query_index[index]
        for term, value in zip(design.terms[is_own], design.term_values[is_own], strict=True):
            score += (
                value * rows[term][np.isin(weights.slots, design.slots[index])].sum() if term in rows else 0
            )
        choice = design.group_choice[design.group_index[index]]
        sums[choice, path["rank"]] += math.exp(score) * path["walk_count"] ** 0.25
    expected = np.zeros(design.choice_mask.size)
    for (choice, _), total in sums.items():
        expected[choice] += math.log1p(total)
    pooled = pool_path_scores(design, weights.score_paths(design))
    assert pooled.scores.ravel() == pytest.approx(expected)
    assert np.bincount(
        design.group_choice[design.group_index], pooled.contributions, len(expected)
    ) == pytest.approx(expected)


def test_derivatives_equal_finite_differences(labelled_design):
    design, _ = labelled_design
    scores, direction = np.random.default_rng(0).normal(size=(2, len(design.paths)))
    before, after = (pool_path_scores(design, scores + step * direction) for step in (0, 1e-6))
    assert (after.scores - before.scores).sum() / 1e-6 == pytest.approx(
        before.derivatives @ direction, rel=1e-4
    )


def test_added_weights_add_their_scores(labelled_design):
    design, _ = labelled_design
    first, second = (draw_weights(design, seed) for seed in (0, 1))
    expected = first.score_paths(design) + 0.5 * second.score_paths(design)
    assert first.add_scaled(second, 0.5).score_paths(design) == pytest.approx(expected, abs=1e-5)
