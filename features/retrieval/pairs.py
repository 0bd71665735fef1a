"""A question-choice pair with its knowledge: one row of the feature store, and one input of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, TypedDict

from ..graph.graph import Triple
from ..graph.relations import split_relation_name, verbalize_relation
from .relation_paths import PairLinks

Views = Literal["none", "self", "consensus", "multi", "multi-hop"]


class Choice(TypedDict):
    """The JSON form of a pair, in which an edge is a list of its head, relation and tail."""

    text: str
    self_view: list[str] | None
    consensus_view: list[list[str]]
    facts: list[str]
    paths: list[list[list[str]]]
    subgraph: list[list[str]]


@dataclass(frozen=True, slots=True)
class Pair:
    stem: str
    choice: str
    self_view: Triple | None = None
    # One for each neighbour, nearest first. None is the placeholder for a neighbour without an edge.
    consensus_view: tuple[Triple | None, ...] = ()
    facts: tuple[str, ...] = ()
    paths: tuple[tuple[Triple, Triple], ...] = ()
    subgraph: tuple[Triple, ...] = ()  # A sample of MKE's input edges, for display. It is not in the text.
    links: PairLinks = PairLinks()  # noqa: RUF009  The path scorer's input. It is not in the text.

    def select_views(self, views: Views, m: int, fact_count: int) -> Pair:
        """Return the pair with only `views`, cut to `m` entries, and `fact_count` facts whatever `views`."""
        return Pair(
            self.stem,
            self.choice,
            self.self_view if views in ("self", "multi", "multi-hop") else None,
            self.consensus_view[:m] if views in ("consensus", "multi") else (),
            self.facts[:fact_count],
            self.paths[:m] if views == "multi-hop" else (),
        )

    def format_knowledge(self, *, as_sentences: bool = False) -> str:
        """Return the knowledge as text, most useful first, because truncation removes an input's end."""
        triples = dict.fromkeys(filter(None, chain([self.self_view], self.consensus_view, *self.paths)))
        verbalize = verbalize_relation if as_sentences else split_relation_name
        items = [*self.facts, *(f"{head} {verbalize(relation)} {tail}" for head, relation, tail in triples)]
        if as_sentences:
            return " ".join(f"{item[:1].upper()}{item[1:]}." for item in items)
        return "; ".join(items)

    def to_json(self) -> Choice:
        return {
            "text": self.choice,
            "self_view": list(self.self_view) if self.self_view else None,
            "consensus_view": [list(triple) for triple in self.consensus_view if triple],
            "facts": [*self.facts],
            "paths": [[*map(list, path)] for path in self.paths],
            "subgraph": [*map(list, self.subgraph)],
        }

    @classmethod
    def from_json(cls, stem: str, record: Mapping[str, Any]) -> Pair:
        self_view = record["self_view"] and Triple(*record["self_view"])
        consensus_view = tuple(Triple(*edge) for edge in record["consensus_view"])
        paths = tuple((Triple(*first), Triple(*second)) for first, second in record["paths"])
        subgraph = tuple(Triple(*edge) for edge in record.get("subgraph", ()))
        return cls(stem, record["text"], self_view, consensus_view, tuple(record["facts"]), paths, subgraph)


def merge_pairs(pairs: Sequence[Pair]) -> Pair:
    """Merge several models' `pairs` for one choice: the first self view, and the union of the rest."""
    return replace(
        pairs[0],
        self_view=next((pair.self_view for pair in pairs if pair.self_view), None),
        consensus_view=tuple(dict.fromkeys(edge for pair in pairs for edge in pair.consensus_view)),
        facts=tuple(dict.fromkeys(fact for pair in pairs for fact in pair.facts)),
        paths=tuple(dict.fromkeys(path for pair in pairs for path in pair.paths)),
        subgraph=tuple(dict.fromkeys(edge for pair in pairs for edge in pair.subgraph)),
    )
