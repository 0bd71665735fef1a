"""The feature view that has one row of knowledge for each question-choice pair."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from typing import Any

import pyarrow as pa
from feast import FeatureStore

from ...infra.files import compute_fingerprint, lock_path
from ..data.questions import Question
from ..graph.graph import Triple
from ..retrieval.pairs import Pair
from ..retrieval.relation_paths import PairLinks
from ..retrieval.retriever import Retriever
from .feast_repository import translate_store_errors
from .feast_view import AS_OF, FeastView

_RETRIEVAL_BATCH_SIZE = 100_000
_READ_BATCH_SIZE = 8192
_ONLINE_SAMPLE_SIZE = 500


class PairStore(FeastView):
    """The rows of one retriever. Another graph, pool or setting has another view, and other keys."""

    def __init__(self, retriever: Retriever) -> None:
        content = retriever.source_fingerprint or retriever.fingerprint
        kind = "paths" if retriever.finds_relation_paths else "knowledge"
        super().__init__(kind, content, retriever.analyzer.revision)
        self._retriever = retriever

    def get_keys(self, question: Question) -> list[str]:
        """Return the key of each choice of `question`."""
        question_key = self._retriever.get_question_key(question)
        return [compute_fingerprint(self.view_name, *question_key, choice) for choice in question.choices]

    def retrieve_missing(
        self,
        questions: Sequence[Question],
        keys: Sequence[Sequence[str]],
        validate: Callable[[pa.Table], None],
    ) -> int:
        """Store the rows of `keys` that `questions` lack, if they pass `validate`, and return their count."""
        question_index = {key: index for index, question_keys in enumerate(keys) for key in question_keys}
        format_edge = cache(lambda edge: edge.to_cell() if edge else "")

        def format_row(pair: Pair) -> tuple[Any, ...]:
            consensus_view = [*map(format_edge, pair.consensus_view)]
            path_edges = [format_edge(edge) for path in pair.paths for edge in path]
            row = pair.stem, pair.choice, format_edge(pair.self_view), consensus_view, pair.facts, path_edges
            return row + pair.links if self._retriever.finds_relation_paths else row

        def compute_rows(missing_keys: list[str]) -> list[tuple[Any, ...]]:
            indices = [*dict.fromkeys(question_index[key] for key in missing_keys)]
            pairs = chain(*self._retriever.retrieve([questions[index] for index in indices]))
            pair_by_key = dict(zip(chain(*(keys[index] for index in indices)), pairs, strict=True))
            return [format_row(pair_by_key[key]) for key in missing_keys]

        return self.fill_missing(
            [*question_index],
            compute_rows,
            "Retrieving",
            _RETRIEVAL_BATCH_SIZE,
            validate,
            all_or_nothing=True,
        )

    def read_pairs(self, keys: Sequence[str]) -> list[Pair]:
        batches = self.read_offline(keys).to_batches(_READ_BATCH_SIZE)
        return [pair for batch in batches for _, pair in self._parse_pairs(batch.to_pydict())]

    def read_online(self, feast: FeatureStore, keys: Sequence[str]) -> dict[str, Pair]:
        """Return the pairs of those `keys` that the online store has."""
        return dict(
            self._parse_pairs(feast.get_online_features(self.feature_refs, {"key": list(keys)}).to_dict())
        )

    def materialize(self, keys: Sequence[str]) -> None:
        """Copy the rows to the online store, unless it has all of an evenly spaced sample of `keys`."""
        sample = [*{*keys[:: len(keys) // _ONLINE_SAMPLE_SIZE + 1], keys[-1]}]
        feast = self.register()
        with lock_path(self.directory), translate_store_errors():
            if len(self.read_online(feast, sample)) < len(sample):
                with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                    feast.materialize(datetime(2000, 1, 1, tzinfo=UTC), AS_OF, [self.view_name])

    def _parse_pairs(self, columns: Mapping[str, list[Any]]) -> Iterator[tuple[str, Pair]]:
        rows = zip(*(columns[name] for name in self.schema.names), strict=True)
        for key, stem, choice, self_view, consensus_view, facts, path_edges, *link_cells in rows:
            if stem is not None:
                neighbours = tuple(map(_parse_edge, consensus_view or ()))
                edges = filter(None, map(_parse_edge, path_edges or ()))
                paths = tuple(zip(edges, edges, strict=True))
                views = _parse_edge(self_view), neighbours, tuple(facts or ()), paths
                yield key, Pair(stem, choice, *views, links=_parse_links(*link_cells))


def _parse_links(
    stem_entities: list[str] | None = None,
    choice_entities: list[str] | None = None,
    records: bytes | None = None,
) -> PairLinks:
    return PairLinks(tuple(stem_entities or ()), tuple(choice_entities or ()), records or b"")


@cache  # Equal edges share their memory, and there are no more than the graph has.
def _parse_edge(cell: str) -> Triple | None:
    return Triple.from_cell(cell) if cell else None
