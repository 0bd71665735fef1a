"""The multi-hop view: paths of two edges from a concept of the question to one of the choice."""

import numpy as np

from ..graph.adjacency import Adjacency
from ..graph.arrays import argmin_by_group, rank_within_groups
from ..graph.graph import Graph, pack_pairs
from .linked_batch import LinkedBatch
from .self_view import iter_mention_pairs


def select_two_hop_paths(graph: Graph, adjacency: Adjacency, batch: LinkedBatch, k: int) -> np.ndarray:
    """Return [choices, k, 2] edge indices, or -1.

    Each middle concept gives one path, between the best mention on each side. Paths are sorted by the
    relations that the question names, then by the middle concept's number of neighbours, since a low one
    is more informative, and then alphabetically.
    """
    stem_keys = pack_pairs(*batch.stem_mentions)
    choice_keys = pack_pairs(*batch.choice_mentions)
    choice, concept = batch.choice_mentions
    choice_mentions = batch.choice_mentions.filter(
        ~np.isin(pack_pairs(batch.stem_indices[choice], concept), stem_keys)
    )
    parts = [np.zeros((0, 4), dtype=np.int64)]
    for stem_mention, choice_mention in iter_mention_pairs(batch._replace(choice_mentions=choice_mentions)):
        ends = batch.stem_mentions.concept[stem_mention], choice_mentions.concept[choice_mention]
        for pair, steps in adjacency.find_walks(*ends, 2):
            parts.append(np.column_stack([stem_mention[pair], choice_mention[pair], steps]))
    walks = np.concatenate(parts)
    choice = choice_mentions.text_index[walks[:, 1]]
    middle = graph.get_step_starts(walks[:, 3])
    is_named = np.isin(pack_pairs(batch.stem_indices[choice], middle), stem_keys)
    is_named |= np.isin(pack_pairs(choice, middle), choice_keys)
    stem_mention, choice_mention, first, second = walks[~is_named].T
    choice = choice[~is_named]
    middle = middle[~is_named]
    edges = np.stack([first >> 1, second >> 1])

    relevance = np.add(*(batch.count_name_matches(choice, graph.relation_ids[hop]) for hop in edges))
    sort_keys = -relevance, stem_mention, choice_mention, *-graph.weights[edges], *edges
    best = argmin_by_group(pack_pairs(choice, middle), *sort_keys)
    neighbour_counts = adjacency.neighbour_counts[middle[best]]
    best = best[np.lexsort((middle[best], neighbour_counts, sort_keys[0][best], choice[best]))]
    rank = rank_within_groups(choice[best])
    paths = np.full((len(batch.stem_indices), k, 2), -1)
    paths[choice[best[rank < k]], rank[rank < k]] = edges.T[best[rank < k]]
    return paths
