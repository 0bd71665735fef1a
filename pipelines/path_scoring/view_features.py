"""The retrieved views as numbers that are added to the logits, which costs the encoder no token."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from ...features.retrieval.pairs import Pair

_LINK_FEATURES = "direct edge", "rival edges", "choice is a concept", "choice is in the question"
# By the value of `view_features`. Each set extends the previous one. A model stores these names.
FEATURE_NAMES: dict[str, tuple[str, ...]] = {
    "none": (),
    "links": _LINK_FEATURES,
    "consensus": (*_LINK_FEATURES, "neighbour has the self view", "neighbour has a direct edge"),
}


def compute_view_features(pairs: Sequence[Pair], names: Sequence[str], m: int) -> np.ndarray:
    """Return the features `names` of one question's `pairs` with `m` neighbours, as [choices, features]."""
    # The question's mentions, by rank, that one edge joins to each choice.
    mentions = [
        {*paths["rank"][paths["steps"][:, 1] < 0].tolist()} for paths in (p.links.paths for p in pairs)
    ]
    choice_counts = Counter(rank for ranks in mentions for rank in ranks)
    rows = []
    for pair, ranks in zip(pairs, mentions, strict=True):
        stem_entities = {*pair.links.stem_entities}
        choice_entities = {*pair.links.choice_entities}
        neighbours = [edge for edge in pair.consensus_view[:m] if edge]
        values = (
            bool(ranks),
            math.log(max((choice_counts[rank] for rank in ranks), default=1)),
            pair.choice.lower() in map(str.lower, choice_entities),
            bool(stem_entities & choice_entities),
            pair.self_view in neighbours,
            any(
                source in stem_entities and target in choice_entities
                for head, _, tail in neighbours
                for source, target in ((head, tail), (tail, head))
            ),
        )
        by_name = dict(zip(FEATURE_NAMES["consensus"], values, strict=True))
        rows.append([by_name[name] for name in names])
    return np.array(rows, dtype=np.float64)


def score_views(pairs: Sequence[Pair], weights: Mapping[str, float], m: int) -> np.ndarray:
    return compute_view_features(pairs, [*weights], m) @ np.array([*weights.values()])
