"""Replacement of a graph's identifiers by names, from its labels, a table of names, or their own text."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...infra.console import get_logger
from ...infra.errors import UserError
from ..data.text_files import InputFile
from .arrays import pc
from .graph_files import EdgeFile
from .identifiers import (
    BARE_IDENTIFIER_PATTERN,
    LITERAL_PATTERN,
    MAX_LITERAL_LENGTH,
    URI_PATTERN,
    get_local_name,
    is_iri,
    parse_literal,
    split_camel_case,
)
from .name_tables import read_names

logger = get_logger(__name__)

_RDFS = "http://www.w3.org/2000/01/rdf-schema#"
_SKOS = "http://www.w3.org/2004/02/skos/core#"
# In order of precedence: an entity's first label is its name, and the others are aliases.
_LABEL_RELATIONS = (
    *(f"{_SKOS}prefLabel", "skos:prefLabel", f"{_RDFS}label", "rdfs:label"),
    *("http://xmlns.com/foaf/0.1/name", "http://schema.org/name", "https://schema.org/name"),
    *(f"{_SKOS}altLabel", "skos:altLabel", "http://www.geneontology.org/formats/oboInOwl#hasExactSynonym"),
)
_KGTK_LABEL_RELATIONS = ("label", "alias")
_DROPPED_RELATIONS = (
    f"{_RDFS}comment",
    f"{_SKOS}definition",
    "http://schema.org/description",
    "/r/ExternalURL",
)
_RELATION_NAMES = {"http://www.w3.org/1999/02/22-rdf-syntax-ns#type": "IsA"}
# The share of distinct heads, and of tails, above which a graph is one of bare identifiers.
_MAX_IDENTIFIER_SHARE = 0.8
# The share of CamelCase names from which they are a graph's convention, rather than brands.
_MIN_CAMEL_CASE_SHARE = 0.2


class NamedEdges(NamedTuple):
    edges: pa.Table
    aliases: list[tuple[str, str]]  # Each is an alias and a head or tail of `edges`.


def name_edges(edge_file: EdgeFile, path: Path, names: str = "auto", encoding: str = "auto") -> NamedEdges:
    """Return the edges of `edge_file`, read from `path`, with names. `names` is a table, auto or none."""
    edges, labels = _extract_labels(edge_file)
    nodes = _get_distinct_nodes(edges)
    relations = edges["relation"].unique()
    if names not in ("auto", "none") and len(edges):
        labels |= _read_table_labels(InputFile(Path(names).expanduser(), encoding), nodes, relations)
    new_names: dict[str, str | None] = {}
    aliases = []
    heads = edges["head"].unique()
    # In a table of plain names, a web address or quotation marks are part of a name.
    if edge_file.has_literals or (pc.mean(_match(heads, URI_PATTERN)).as_py() or 0) > 0.5:
        for uri in _select_matches(nodes, URI_PATTERN):
            name = get_local_name(uri)
            new_names[uri] = split_camel_case(name) if name and is_iri(uri) else name
            if name and new_names[uri] != name and uri not in labels:
                aliases.append((name, new_names[uri]))
        for literal in _select_matches(nodes, LITERAL_PATTERN):
            text, is_english = parse_literal(literal)
            new_names[literal] = text if is_english and len(text) <= MAX_LITERAL_LENGTH else None
    elif not labels:
        new_names, aliases = _split_plain_names(nodes)
    for identifier, (name, *other_names) in labels.items():
        new_names[identifier] = name
        aliases += [(alias, name) for alias in other_names]
    new_names = {key: name if name and name.strip("_ \t\r\n") else None for key, name in new_names.items()}
    relation_names = {relation: _get_relation_name(relation, labels) for relation in relations.to_pylist()}
    for column, replacements in (("head", new_names), ("relation", relation_names), ("tail", new_names)):
        index = edges.column_names.index(column)
        edges = edges.set_column(index, column, _replace_names(edges[column], replacements))
    named_edges = edges.drop_null() if edges["head"].null_count or edges["tail"].null_count else edges
    if dropped_count := len(edges) - len(named_edges):
        logger.info(
            f"{path}: skipping {dropped_count:,} edges to blank nodes, long texts or non-English text"
        )
    if names == "auto":
        _check_identifiers(path, named_edges)
    return NamedEdges(named_edges, aliases)


def _match(names: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(names, pattern)


def _select_matches(names: pa.Array, pattern: str) -> list[str]:
    return names.filter(_match(names, pattern)).to_pylist()


def _get_distinct_nodes(edges: pa.Table) -> pa.Array:
    return pa.chunked_array(edges["head"].chunks + edges["tail"].chunks, pa.string()).unique()


def _extract_labels(edge_file: EdgeFile) -> tuple[pa.Table, dict[str, list[str]]]:
    """Return the edges that are not annotations, and each identifier's labels with its name first."""
    edges = edge_file.edges
    label_relations = _LABEL_RELATIONS + _KGTK_LABEL_RELATIONS * edge_file.is_kgtk
    annotations = label_relations + _DROPPED_RELATIONS + ("description",) * edge_file.is_kgtk
    spellings = [r for r in edges["relation"].unique().to_pylist() if r.strip("<>") in annotations]
    ranked_labels = defaultdict(list)
    for identifier, cell in edge_file.labels.items():
        for rank, label in enumerate(cell.split("|")):
            text, is_english = parse_literal(label)
            ranked_labels[identifier].append((not is_english, -1, rank, text))
    if spellings:
        is_annotation = pc.is_in(edges["relation"], pa.array(spellings))
        annotation_columns = edges.filter(is_annotation).columns[:3]
        edges = edges.filter(pc.invert(is_annotation))
        for head, relation, tail in zip(*(column.to_pylist() for column in annotation_columns), strict=True):
            if (relation := relation.strip("<>")) in label_relations:
                text, is_english = parse_literal(tail)
                ranked_labels[head].append((not is_english, label_relations.index(relation), 0, text))
    # Sorting makes the name independent of the triples' order.
    labels = {
        identifier: [*dict.fromkeys(label[-1].strip() for label in sorted(candidates) if label[-1].strip())]
        for identifier, candidates in ranked_labels.items()
        # ConceptNet's edges in other languages are skipped, whether or not they have labels.
        if not identifier.startswith("/c/") or identifier.startswith("/c/en/")
    }
    return edges, {identifier: texts for identifier, texts in labels.items() if texts}


def _read_table_labels(file: InputFile, nodes: pa.Array, relations: pa.Array) -> dict[str, list[str]]:
    # A table may list an IRI without its brackets, or by its last segment.
    cells = {cell: cell for cell in nodes.to_pylist() + relations.to_pylist()}
    for iri in [*filter(is_iri, cells)]:
        cells |= {key: iri for key in (iri.strip("<>"), get_local_name(iri)) if key and key not in cells}
    labels = {cells[identifier]: [name] for identifier, name in read_names(file, cells.keys()).items()}
    if unnamed := [node for node in _select_matches(nodes, BARE_IDENTIFIER_PATTERN) if node not in labels]:
        logger.warning(f"{file.path} has no name for {len(unnamed):,} identifiers, such as {unnamed[0]!r}")
    return labels


def _split_plain_names(nodes: pa.Array) -> tuple[dict[str, str | None], list[tuple[str, str]]]:
    """Return the new names and the aliases that let both spellings of a CamelCase name link."""
    candidates = _select_matches(nodes, r"^[^ _]*[a-zA-Z]{2}[A-Z][a-z][^ _]*$")
    spaced_names = {name: words for name in candidates if (words := split_camel_case(name)) != name}
    phrase_count = pc.sum(_match(nodes, "[ _]"), min_count=0).as_py()
    if len(spaced_names) > max(phrase_count, 1, _MIN_CAMEL_CASE_SHARE * len(nodes)):
        return {**spaced_names}, [*spaced_names.items()]
    return {}, [(words, name) for name, words in spaced_names.items()]


def _get_relation_name(relation: str, labels: Mapping[str, list[str]]) -> str:
    # ConceptNet's own names have verb phrases, which its labels lack.
    if relation in labels and not relation.startswith("/r/"):
        return labels[relation][0]
    if is_iri(relation) or relation.startswith("/r/"):
        return _RELATION_NAMES.get(relation.strip("<>")) or get_local_name(relation) or relation
    return relation


def _replace_names(column: pa.ChunkedArray, new_names: Mapping[str, str | None]) -> pa.ChunkedArray:
    if not (changes := {name: new_name for name, new_name in new_names.items() if name != new_name}):
        return column
    indices = pc.index_in(column, pa.array([*changes], pa.string()))
    return pc.if_else(
        indices.is_valid(), pc.take(pa.array([*changes.values()], pa.string()), indices), column
    )


def _check_identifiers(path: Path, edges: pa.Table) -> None:
    """Raise a UserError if the concepts of `edges` are identifiers, which no question would mention."""
    if not len(edges):
        return
    # Small numbers are concepts in an arithmetic graph, but not where relations are numbered too.
    has_numbered_relations = pc.all(pc.utf8_is_digit(edges["relation"].unique())).as_py()
    pattern = BARE_IDENTIFIER_PATTERN + r"|^\d+$" * has_numbered_relations
    shares = (pc.mean(_match(edges[column].unique(), pattern)).as_py() for column in ("head", "tail"))
    if all(share > _MAX_IDENTIFIER_SHARE for share in shares):
        raise UserError(
            f"{path}: its concepts are identifiers, such as {edges['head'][0].as_py()!r}, which no question "
            "would mention. Give a table of each identifier and its name as names=FILE, "
            "or names=none if your questions use these identifiers"
        )
