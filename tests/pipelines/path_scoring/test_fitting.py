import numpy as np

from mvpqa.pipelines.path_scoring.fitting import Penalties, cross_validate_weights
from mvpqa.pipelines.path_scoring.weights import PathWeights


def test_out_of_fold_scores_are_accurate_and_ignore_their_own_labels(labelled_design):
    design, labels = labelled_design
    fold_ids = np.arange(len(labels))
    _, scores = cross_validate_weights(design, labels, PathWeights(), Penalties(1, 1), fold_ids)
    assert (scores.argmax(1) == labels).mean() > 0.7  # From 45 questions of 20 kinds, with no prior.
    is_changed = fold_ids % 4 == 0
    _, changed = cross_validate_weights(
        design, (labels + is_changed) % 4, PathWeights(), Penalties(1, 1), fold_ids
    )
    assert np.array_equal(changed[is_changed], scores[is_changed])
    assert not np.allclose(changed[~is_changed], scores[~is_changed])
