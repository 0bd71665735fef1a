"""The path scorer's features: each relation sequence that joins a name in the question to a choice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..graph.adjacency import Adjacency
from ..graph.arrays import find_sorted_matches, mark_run_starts, rank_within_groups
from ..graph.entities import EntityLink
from ..graph.graph import Graph, Triple, pack_pairs

MAX_HOPS = 3
MAX_STEM_LINKS = 6
MAX_CHOICE_LINKS = 3
MAX_PATHS = 64  # For each question-choice pair.

# One relation sequence between two linked concepts. This layout is stored in the feature store.
PATH_RECORD = np.dtype(
    [
        ("steps", "<i4", MAX_HOPS),  # Of the walk with the most specific middle concepts, padded with -1.
        ("walk_count", "<i4"),
        ("start", "<i4"),  # The span of the question's mention, in words.
        ("stop", "<i4"),
        ("rank", "u1"),
        ("stem_flags", "u1"),
        ("choice_flags", "u1"),
    ]
)


class PairLinks(NamedTuple):
    """What a pair's texts link to, and its paths as `PATH_RECORD`s."""

    stem_entities: tuple[str, ...] = ()
    choice_entities: tuple[str, ...] = ()
    records: bytes = b""

    @property
    def paths(self) -> np.ndarray:
        return np.frombuffer(self.records, PATH_RECORD)


def concatenate_paths(cells: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Return the index among `cells`, which are `PairLinks.records`, and the record of each path."""
    cell_index = np.repeat(np.arange(len(cells)), [len(cell) // PATH_RECORD.itemsize for cell in cells])
    return cell_index, np.frombuffer(b"".join(cells), PATH_RECORD)


def mark_valid_paths(graph: Graph, cells: Sequence[bytes]) -> np.ndarray:
    """Return, for each of `cells`, whether all its paths are walks in `graph`."""
    is_valid = np.array([len(cell) % PATH_RECORD.itemsize == 0 for cell in cells], dtype=bool)
    cell_index, paths = concatenate_paths(
        [cell if valid else b"" for cell, valid in zip(cells, is_valid, strict=True)]
    )
    steps = np.clip(paths["steps"], 0, 2 * len(graph.endpoints) - 1)
    is_padding = paths["steps"][:, 1:] == -1
    is_adjoining = graph.get_step_starts(steps[:, :-1] ^ 1) == graph.get_step_starts(steps[:, 1:])
    is_in_range = steps == paths["steps"]
    is_walk = is_in_range[:, 0] & (
        is_padding | (is_in_range[:, :-1] & is_in_range[:, 1:] & is_adjoining)
    ).all(1)
    is_valid[cell_index[~is_walk | (paths["walk_count"] < 1)]] = False
    return is_valid


def get_path_triples(graph: Graph, paths: np.ndarray) -> list[tuple[Triple, ...]]:
    """Return the edges of each of the records `paths`, in order from the question to the choice."""
    triples = iter(graph.get_triples(paths["steps"].ravel() >> 1))
    return [tuple(filter(None, hops)) for hops in zip(*[triples] * MAX_HOPS, strict=True)]


def find_relation_paths(
    graph: Graph,
    adjacency: Adjacency,
    stem_links: Sequence[Sequence[EntityLink]],
    choice_links: Sequence[Sequence[EntityLink]],
    stem_indices: np.ndarray,
    name_matches: np.ndarray,
) -> list[PairLinks]:
    """Return the paths of each choice. The sorted `stem_indices` maps choices to stems.

    `name_matches`, as in a `LinkedBatch`, decides which paths are kept where there are too many.
    """
    stem_links = [links[:MAX_STEM_LINKS] for links in stem_links]
    choice_links = [links[:MAX_CHOICE_LINKS] for links in choice_links]
    stem_index, (rank, start, stop, stem_concept, stem_flags) = _stack_links(stem_links)
    choice_index, (*_, choice_concept, choice_flags) = _stack_links(choice_links)
    target, source = find_sorted_matches(stem_index, stem_indices[choice_index])
    is_distinct = stem_concept[source] != choice_concept[target]
    target = target[is_distinct]
    source = source[is_distinct]

    ends = stem_concept[source], choice_concept[target]
    link_pair, steps, walk_counts, priorities = _find_sequences(
        graph, adjacency, *ends, stem_index[source], name_matches
    )
    pair_choice = choice_index[target[link_pair]]
    order = np.lexsort((priorities[:, 1], source[link_pair], priorities[:, 0], pair_choice))
    order = order[rank_within_groups(pair_choice[order]) < MAX_PATHS]
    source = source[link_pair[order]]
    records = np.empty(len(order), PATH_RECORD)
    records["steps"] = steps[order]
    records["walk_count"] = walk_counts[order]
    records["start"] = start[source]
    records["stop"] = stop[source]
    records["rank"] = rank[source]
    records["stem_flags"] = stem_flags[source]
    records["choice_flags"] = choice_flags[target[link_pair[order]]]

    bounds = np.searchsorted(pair_choice[order], np.arange(len(choice_links) + 1)).tolist()
    stem_entities = _get_entity_names(graph, stem_links, stem_concept)
    choice_entities = _get_entity_names(graph, choice_links, choice_concept)
    return [
        PairLinks(
            stem_entities[stem], choice_entities[index], records[bounds[index] : bounds[index + 1]].tobytes()
        )
        for index, stem in enumerate(stem_indices.tolist())
    ]


def _stack_links(links_by_text: Sequence[Sequence[EntityLink]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the text index of each link, and an array for each of its fields."""
    text_index = np.repeat(np.arange(len(links_by_text)), [*map(len, links_by_text)])
    rows = np.array([link for links in links_by_text for link in links], dtype=np.int64)
    return text_index, rows.reshape(-1, len(EntityLink._fields)).T


def _get_entity_names(
    graph: Graph, links_by_text: Sequence[Sequence[EntityLink]], concepts: np.ndarray
) -> list[tuple[str, ...]]:
    names = iter(graph.concepts.take(concepts).to_pylist())
    return [tuple(dict.fromkeys([next(names) for _ in links])) for links in links_by_text]


def _find_sequences(
    graph: Graph,
    adjacency: Adjacency,
    sources: np.ndarray,
    targets: np.ndarray,
    stem_indices: np.ndarray,
    name_matches: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Return the pair index, one walk, the walk count and two sort keys of each relation sequence."""
    batches = []
    for length in range(1, MAX_HOPS + 1):
        for pair_index, steps in adjacency.find_walks(sources, targets, length):
            relations = graph.get_step_relations(steps)
            degrees = adjacency.degrees[graph.get_step_starts(steps[:, 1:])].sum(1)
            order = np.lexsort((degrees, *relations.T, pair_index))
            firsts = np.flatnonzero(mark_run_starts(pair_index[order], *relations[order].T))
            counts = np.diff(firsts, append=len(order))
            best = order[firsts]
            keys = pack_pairs(stem_indices[pair_index[best], None], relations[best] >> 1)
            unnamed_counts = length - np.isin(keys, name_matches).sum(1)
            # Single edges come first, then sequences of named relations, and then the rest, short ones first.
            tiers = (length > 1) * (length + (unnamed_counts > 0) * length * MAX_HOPS + unnamed_counts)
            priorities = np.column_stack([tiers, degrees[best]])
            # In a dense graph nearly every sequence occurs, so the cap applies before they accumulate.
            kept = np.lexsort((*priorities.T[::-1], pair_index[best]))
            kept = kept[rank_within_groups(pair_index[best[kept]]) < MAX_PATHS]
            padded = np.pad(steps[best[kept]], ((0, 0), (0, MAX_HOPS - length)), constant_values=-1)
            batches.append((pair_index[best[kept]], padded, counts[kept], priorities[kept]))
    return tuple(map(np.concatenate, zip(*batches, strict=True)))
