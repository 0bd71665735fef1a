"""Retrieval of each choice's text views, book facts and relation paths."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, cast

import numpy as np

from ...infra.files import compute_fingerprint
from ...infra.traces import start_span
from ..data.questions import Question
from ..graph.adjacency import Adjacency
from ..graph.aliases import read_aliases
from ..graph.arrays import pc
from ..graph.entities import EntityLink, EntityLinker
from ..graph.graph import Graph, Triple
from ..graph.linking import Linker, Mentions
from ..text.analyzer import ANALYZER, ANALYZERS, LEGACY_ANALYZER, LEMMATISER, Analyzer
from .bm25 import Bm25
from .dictionary import find_concepts, read_dictionary
from .linked_batch import LinkedBatch, RelationMatcher, convert_to_mentions
from .multi_hop import select_two_hop_paths
from .pairs import Pair, Views
from .pool_index import PoolIndex, normalize_choices
from .question_batch import QuestionBatch, group_by_question
from .relation_paths import PairLinks, find_relation_paths
from .self_view import SelfViewRule, find_best_connecting_edges, select_self_view_edges

# Increment this with any change to the retrieved rows, so that stored rows are not reused.
REVISION = 1
# The minimum number of neighbours, paths and facts that are stored for each pair. A model reads the first m.
MIN_DEPTH = 10
# The keys of retriever.json, in the order of `Retriever`'s fields.
_SETTINGS_KEYS = ("pool", "book", "rule", "dictionary", "depth", "finds_paths", "pool_choices")
# Of each text, since the two-hop view tries every pair of mentions.
_MAX_HOP_MENTIONS = 16

_EntityLinks = tuple[list[list[EntityLink]], list[list[EntityLink]]]  # Of the stems, and of the choices.


@dataclass(frozen=True)
class Retriever:
    graph: Graph | None
    pool: Sequence[tuple[str, str]]  # Each training question's stem and answer, in alphabetical order.
    book: Sequence[str]
    rule: SelfViewRule
    dictionary: Sequence[int] | None  # The only concepts that may be linked.
    depth: int
    finds_paths: bool
    # The choices of each question in `pool`, if siblings (questions that share two choices) are excluded.
    pool_choices: Sequence[Sequence[str]] | None
    analyzer: Analyzer = ANALYZER
    # The fingerprint before `prune`, which still names the feature view of this retriever's rows.
    source_fingerprint: str | None = None
    finds_relation_paths: bool = False
    aliases: Sequence[Sequence[str]] = ()  # Each is an alias and the name of its concept.

    @classmethod
    def build(
        cls,
        graph: Graph | None,
        train: Iterable[Question] = (),
        book: Iterable[str] = (),
        *,
        rule: SelfViewRule = "longest",
        dictionary: Path | None = None,
        encoding: str = "auto",
        depth: int = MIN_DEPTH,
        finds_paths: bool = False,
        excludes_siblings: bool = False,
        finds_relation_paths: bool = False,
        aliases: Path | None = None,
    ) -> Retriever:
        # Sorting makes tie-breaking independent of the file's row order.
        entries = sorted(
            ((q.stem, q.choices[q.answer]), normalize_choices(q, ANALYZER) if excludes_siblings else ())
            for q in train
            if graph and q.answer is not None
        )
        pool = [entry for entry, _ in entries]
        pool_choices = [choices for _, choices in entries] if excludes_siblings else None
        concept_ids = read_dictionary(dictionary, graph, encoding) if dictionary and graph else None
        depth = max(depth, MIN_DEPTH)
        settings = pool, sorted(book), rule, concept_ids, depth, finds_paths, pool_choices
        alias_rows = read_aliases(aliases, graph, encoding) if aliases and graph else ()
        return cls(graph, *settings, finds_relation_paths=finds_relation_paths, aliases=alias_rows)

    def replace_graph(self, graph: Graph, aliases: Sequence[Sequence[str]]) -> Retriever:
        """Return this retriever on `graph` and `aliases`, with the linking rules that it has now."""
        if graph.linker.analyzer != self.analyzer:
            graph = replace(graph, linker=Linker.build(graph.concepts, self.analyzer))
        dictionary = self.dictionary
        if self.graph and dictionary is not None:
            dictionary = find_concepts(graph, pc.utf8_lower(self.graph.concepts.take(dictionary)))
        return replace(self, graph=graph, dictionary=dictionary, aliases=aliases, source_fingerprint=None)

    def _dump_settings(self) -> dict[str, Any]:
        """Return the settings, which are both hashed and stored."""
        values = self.pool, self.book, self.rule, self.dictionary, self.depth, self.finds_paths
        settings = dict(zip(_SETTINGS_KEYS, (*values, self.pool_choices), strict=True))
        # These are omitted when unset, so that a retriever without them keeps its feature view.
        optional = {"relation_paths": self.finds_relation_paths, "aliases": self.aliases}
        return settings | {key: value for key, value in optional.items() if value}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that a retrieved row depends on, except `analyzer` and the pair's text."""
        graph_fingerprint = self.graph and self.graph.fingerprint
        return compute_fingerprint(REVISION, LEMMATISER, graph_fingerprint, self._dump_settings())

    @property
    def link_fingerprint(self) -> str:
        """A hash of all that a pair's `links` depend on, except its text."""
        graph_fingerprint = self.graph and self.graph.fingerprint
        return compute_fingerprint(REVISION, LEMMATISER, graph_fingerprint, self.dictionary, self.aliases)

    @property
    def cache_key(self) -> tuple[int, str]:
        """Retrievers with equal keys give equal rows."""
        return self.analyzer.revision, self.fingerprint

    def prune(self, views: Views, m: int, fact_count: int, *, keep_graph: bool = False) -> Retriever:
        """Return a retriever with only the data that `Pair.select_views(views, m, fact_count)` reads."""
        reads_pool = views in ("consensus", "multi") and m > 0
        reads_edges = reads_pool or views in ("self", "multi", "multi-hop")
        reads_graph = keep_graph or reads_edges or self.finds_relation_paths
        return replace(
            self,
            graph=self.graph if reads_graph else None,
            dictionary=self.dictionary if reads_graph else None,
            aliases=self.aliases if reads_graph else (),
            # Each further neighbour would cost the linking of a training question.
            depth=max(m * (reads_pool or views == "multi-hop"), fact_count * bool(self.book), 1),
            finds_paths=self.finds_paths and views == "multi-hop",
            pool=self.pool if reads_pool else [],
            # An empty list keeps the choices in the keys of the feature view.
            pool_choices=self.pool_choices if reads_pool or self.pool_choices is None else [],
            book=self.book if fact_count else [],
            source_fingerprint=self.source_fingerprint or self.fingerprint,
        )

    def get_question_key(self, question: Question) -> tuple[object, ...]:
        """Return the parts of `question` that a retrieved row depends on, besides the row's choice."""
        if self.pool_choices is None:
            return (question.stem,)
        return question.stem, normalize_choices(question, self.analyzer)

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True)
        versions = {"analyzer": self.analyzer.revision, "source_fingerprint": self.source_fingerprint}
        (directory / "retriever.json").write_text(json.dumps(self._dump_settings() | versions))
        if self.graph:
            self.graph.save(directory / "graph")

    @classmethod
    def load(cls, directory: Path) -> Retriever:
        graph = Graph.load(directory / "graph") if (directory / "graph").exists() else None
        record = json.loads((directory / "retriever.json").read_text())
        analyzer = ANALYZERS[record.get("analyzer", LEGACY_ANALYZER.revision)]
        settings = [record[key] for key in _SETTINGS_KEYS]
        return cls(
            graph,
            *settings,
            analyzer=analyzer,
            source_fingerprint=record.get("source_fingerprint"),
            finds_relation_paths=record.get("relation_paths", False),
            aliases=record.get("aliases", ()),
        )

    def retrieve(self, questions: Sequence[Question]) -> list[list[Pair]]:
        """Return a pair for each choice of each of `questions`, without reading their answers."""
        batch = QuestionBatch.from_questions(questions)
        queries = batch.build_queries(self.analyzer)
        neighbours = self._pool_index.find_neighbours(questions, queries, self.depth)
        facts, _ = self._book_index.search(*queries, self.depth)
        pool_views = self._find_pool_views(np.unique(neighbours[neighbours >= 0]).tolist())
        parts = QuestionBatch.split(questions)
        graph_rows = chain.from_iterable(map(self._search_graph, parts))
        rows = zip(
            batch.stem_indices, batch.choices, neighbours.tolist(), facts.tolist(), graph_rows, strict=True
        )
        pairs = (
            Pair(
                batch.stems[stem_index],
                choice,
                self_view,
                tuple(pool_views[index] for index in neighbour_row if index >= 0),
                tuple(self.book[index] for index in map(int, fact_row) if index >= 0),
                paths,
                links=links,
            )
            for stem_index, choice, neighbour_row, fact_row, (self_view, paths, links) in rows
        )
        return group_by_question(pairs, questions)

    def find_links(self, questions: Sequence[Question]) -> list[list[PairLinks]]:
        """Return only the entities and relation paths of each choice of each of `questions`."""
        parts = QuestionBatch.split(questions)
        links = (self._find_links(part, self._link_entities(part)) for part in parts)
        return group_by_question(chain.from_iterable(links), questions)

    def find_connected_choices(self, questions: Sequence[Question]) -> list[list[bool]]:
        """Return, for each choice of each of `questions`, whether an edge connects it to the stem."""
        batch = QuestionBatch.from_questions(questions)
        indices = find_best_connecting_edges(self.graph, self._link_batch(batch))[0] if self.graph else []
        return group_by_question(np.isin(np.arange(len(batch.choices)), indices).tolist(), questions)

    def find_neighbour_answers(self, questions: Sequence[Question], m: int) -> list[list[list[str]]]:
        """Return, for each choice of each of `questions`, the answers of its `m` nearest pool entries."""
        queries = QuestionBatch.from_questions(questions).build_queries(self.analyzer)
        neighbours = self._pool_index.find_neighbours(questions, queries, m)
        answers = ([self.pool[index][1] for index in row if index >= 0] for row in neighbours.tolist())
        return group_by_question(answers, questions)

    def _search_graph(
        self, batch: QuestionBatch
    ) -> Iterable[tuple[Triple | None, tuple[Any, ...], PairLinks]]:
        """Return the self view, the two-hop paths and the links of each choice of `batch`."""
        count = len(batch.choices)
        if not self.graph:
            return repeat((None, (), PairLinks()), count)
        entity_links = self._link_entities(batch) if self.finds_relation_paths else None
        linked = self._link_batch(batch, entity_links)
        return zip(
            self.graph.get_triples(select_self_view_edges(self.graph, linked)),
            self._find_paths(self.graph, linked) if self.finds_paths else [()] * count,
            self._find_links(batch, entity_links) if entity_links else [PairLinks()] * count,
            strict=True,
        )

    def _link_entities(self, batch: QuestionBatch) -> _EntityLinks:
        concepts = cast("Graph", self.graph).concepts
        with start_span("linking", "PARSER") as set_outputs:
            stem_links = self._entity_linker.link_stems(batch.stems)
            set_outputs(lambda: [[concepts[link.concept].as_py() for link in row] for row in stem_links])
            return stem_links, self._entity_linker.link_choices(batch.choices)

    def _link_batch(self, batch: QuestionBatch, entity_links: _EntityLinks | None = None) -> LinkedBatch:
        def link_texts(texts: Sequence[str]) -> Mentions:
            with start_span("linking", "PARSER"):
                mentions = cast("Graph", self.graph).linker.link(texts)
            if self.dictionary is not None:
                mentions = mentions.filter(np.isin(mentions.concept, self.dictionary))
            return mentions.select_best() if self.rule == "paper" else mentions

        if self.rule != "relevant":
            return LinkedBatch(link_texts(batch.stems), link_texts(batch.choices), batch.stem_indices)
        stems, choices = map(convert_to_mentions, entity_links or self._link_entities(batch))
        return LinkedBatch(stems, choices, batch.stem_indices, self._relation_matcher.match(batch.stems))

    def _find_links(self, batch: QuestionBatch, entity_links: _EntityLinks) -> list[PairLinks]:
        graph = cast("Graph", self.graph)
        name_matches = self._relation_matcher.match(batch.stems)
        return find_relation_paths(graph, self.adjacency, *entity_links, batch.stem_indices, name_matches)

    def _find_pool_views(self, entries: list[int]) -> dict[int, Triple | None]:
        """Return the self views of at least `entries`. They are cached, since most batches need most."""
        uncached = [entry for entry in entries if entry not in self._pool_view_cache]
        if uncached and self.graph:
            stems = [self.pool[entry][0] for entry in uncached]
            answers = [self.pool[entry][1] for entry in uncached]
            linked = self._link_batch(QuestionBatch(stems, answers, np.arange(len(uncached))))
            views = self.graph.get_triples(select_self_view_edges(self.graph, linked))
            self._pool_view_cache.update(zip(uncached, views, strict=True))
        return self._pool_view_cache

    @cached_property
    def _pool_view_cache(self) -> dict[int, Triple | None]:
        return {}

    def _find_paths(self, graph: Graph, batch: LinkedBatch) -> list[tuple[tuple[Triple, Triple], ...]]:
        if self.rule == "relevant":
            stem_mentions, choice_mentions = (
                mentions.select_best(_MAX_HOP_MENTIONS) for mentions in batch[:2]
            )
            batch = batch._replace(stem_mentions=stem_mentions, choice_mentions=choice_mentions)
        edges = select_two_hop_paths(graph, self.adjacency, batch, self.depth)
        triples = filter(None, graph.get_triples(edges.ravel()))
        paths = zip(triples, triples, strict=True)
        return [tuple(islice(paths, count)) for count in (edges[:, :, 0] >= 0).sum(1).tolist()]

    @cached_property
    def adjacency(self) -> Adjacency:
        return Adjacency(cast("Graph", self.graph))

    @cached_property
    def _entity_linker(self) -> EntityLinker:
        return EntityLinker(cast("Graph", self.graph), self.aliases, self.dictionary)

    @cached_property
    def _relation_matcher(self) -> RelationMatcher:
        return RelationMatcher(cast("Graph", self.graph))

    @cached_property
    def _pool_index(self) -> PoolIndex:
        return PoolIndex(self.pool, self.pool_choices, self.analyzer)

    @cached_property
    def _book_index(self) -> Bm25:
        return Bm25([self.analyzer.extract_terms(fact) for fact in self.book])
