"""A knowledge graph as a few sorted arrays, built once from its file and then memory-mapped."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...infra.downloads import Download, fetch_file
from ...infra.errors import UserError
from ...infra.files import check_format, compute_fingerprint, hash_file, lock_path, write_atomically
from ...infra.settings import get_home_directory
from ..data.column_names import EDGE_ROLES, parse_column_mapping
from ..data.text_files import InputFile
from ..text.analyzer import ANALYZERS, LEMMATISER
from .arrays import mark_run_starts, pc
from .concept_names import collapse_whitespace, resolve_concept_names
from .graph_files import read_edges
from .linking import Linker
from .naming import name_edges

# An index's format number is the revision of its analyzer.
FORMAT = 2
# Increment this if a graph file that was read before now gives other edges.
_READER_REVISION = 1
CONCEPTNET = Download(
    "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz",
    "accd65fe94038584295574ddc26e1500c1919c8c4532bf771811cafd0948af7e",
)
_ARRAY_FILES = ("ends.npy", "relation.npy", "weight.npy", "keys.npy", "concepts.npy", "spellings.npy")


class Triple(NamedTuple):
    head: str
    relation: str
    tail: str

    def to_cell(self) -> str:
        """Serialise the triple with tabs as separators, which no name contains."""
        return "\t".join(self)

    @classmethod
    def from_cell(cls, cell: str) -> Triple:
        return cls(*cell.split("\t"))


def pack_pairs(high: np.ndarray, low: np.ndarray | int) -> np.ndarray:
    """Pack the 32-bit integers `high` and `low` into 64-bit keys that sort as the pairs do."""
    return high.astype(np.int64) << 32 | low


def unpack_pairs[T: (np.ndarray, int)](keys: T) -> tuple[T, T]:
    return keys >> 32, keys & 0xFFFFFFFF


@dataclass(frozen=True)
class Graph:
    """A graph index that does not depend on the row order of its source file.

    Concepts and relations have ids in alphabetical order, and edges are sorted by head, tail and relation.
    """

    concepts: pa.Array
    relations: list[str]
    endpoints: np.ndarray  # Each edge's head and tail ids, from `pack_pairs`.
    relation_ids: np.ndarray
    weights: np.ndarray
    linker: Linker
    fingerprint: str
    from_conceptnet: bool
    # The other names that the graph's file gives, each with its concept's id.
    aliases: Sequence[tuple[str, int]] = ()

    @classmethod
    def build(
        cls, edges: pa.Table, *, from_conceptnet: bool = False, aliases: Sequence[tuple[str, str]] = ()
    ) -> Graph:
        """Index `edges`, dropping self-loops and keeping the highest weight of duplicate edges.

        Each of `aliases` is an alias and a name as `edges` spell it.
        """
        # Only distinct spellings are normalised, which in a large graph are a small part of the cells.
        heads, head_ids = _encode_names(edges["head"])
        tails, tail_ids = _encode_names(edges["tail"])
        node_spellings = pa.concat_arrays([heads, tails])
        heads, tails = resolve_concept_names(pa.chunked_array([heads]), pa.chunked_array([tails]))
        names, name_ids = _encode_names(pa.chunked_array(heads.chunks + tails.chunks, pa.string()))
        concept_ids = np.stack([name_ids[head_ids], name_ids[len(heads) + tail_ids]])
        is_kept = concept_ids[0] != concept_ids[1]
        if not is_kept.any():
            raise UserError("it has no edge between two concepts (of ConceptNet's, only English ones count)")
        concepts, concept_ids = _drop_unused_names(names, concept_ids[:, is_kept])
        alias_names = names.take(name_ids).take(
            pc.index_in(pa.array([n for _, n in aliases], pa.string()), node_spellings)
        )
        alias_ids = zip(aliases, pc.index_in(alias_names, concepts).to_pylist(), strict=True)
        concept_aliases = sorted(
            {(alias, concept) for (alias, _), concept in alias_ids if concept is not None}
        )
        spellings, spelling_ids = _encode_names(edges["relation"])
        relation_names, relation_ids = _encode_names(collapse_whitespace(pa.chunked_array([spellings])))
        relation_names, relation_ids = _drop_unused_names(relation_names, relation_ids[spelling_ids[is_kept]])
        endpoints = pack_pairs(*concept_ids)
        weights = edges["weight"].to_numpy()[is_kept]

        order = np.lexsort((-weights, relation_ids, endpoints))
        order = order[mark_run_starts(endpoints[order], relation_ids[order])]
        arrays = endpoints[order], relation_ids[order], weights[order]

        relations = relation_names.to_pylist()
        digests = [hashlib.sha256(array.data).hexdigest() for array in arrays]
        # A graph without aliases keeps the fingerprint that format 1 gave it.
        digests += [compute_fingerprint(concept_aliases)] if concept_aliases else []
        fingerprint = compute_fingerprint(concepts.to_pylist(), relations, digests)
        return cls(
            concepts,
            relations,
            *arrays,
            Linker.build(concepts),
            fingerprint,
            from_conceptnet,
            concept_aliases,
        )

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True)
        linker = self.linker
        arrays = (
            self.endpoints,
            self.relation_ids,
            self.weights,
            linker.keys,
            linker.concepts,
            linker.spellings,
        )
        for file_name, array in zip(_ARRAY_FILES, arrays, strict=True):
            # When NumPy writes to a file itself, its error omits the cause, such as a full disk.
            np.save(buffer := BytesIO(), array)
            (directory / file_name).write_bytes(buffer.getbuffer())
        table = pa.table({"name": self.concepts})
        with pa.ipc.new_file(directory / "names.arrow", table.schema) as writer:
            writer.write(table)
        metadata = {
            "relations": self.relations,
            "fingerprint": self.fingerprint,
            "from_conceptnet": self.from_conceptnet,
            "format": linker.analyzer.revision,
            "lemmatiser": LEMMATISER,
            **({"aliases": self.aliases} if self.aliases else {}),
        }
        (directory / "graph.json").write_text(json.dumps(metadata))

    @classmethod
    def load(cls, directory: Path) -> Graph:
        metadata = json.loads((directory / "graph.json").read_text())
        check_format(metadata["format"], FORMAT, directory)
        concepts = pa.ipc.open_file(pa.memory_map(str(directory / "names.arrow"))).get_batch(0)["name"]
        arrays = (np.asarray(np.load(directory / file_name, mmap_mode="r")) for file_name in _ARRAY_FILES)
        edge_arrays = next(arrays), next(arrays), next(arrays)
        analyzer = ANALYZERS[metadata["format"]]
        if metadata["lemmatiser"] == LEMMATISER:
            linker = Linker(*arrays, names=concepts, analyzer=analyzer)
        else:
            linker = Linker.build(concepts, analyzer)
        provenance = metadata["fingerprint"], metadata["from_conceptnet"]
        aliases = [*map(tuple, metadata.get("aliases", ()))]
        return cls(concepts, metadata["relations"], *edge_arrays, linker, *provenance, aliases)

    def get_outgoing_ranges(self, concepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of the first outgoing edge, and the out-degree, of each of `concepts`."""
        starts = np.searchsorted(self.endpoints, pack_pairs(concepts, 0))
        return starts, np.searchsorted(self.endpoints, pack_pairs(concepts + 1, 0)) - starts

    def get_step_relations(self, steps: np.ndarray) -> np.ndarray:
        """Return twice the relation id of each of `steps` plus its direction bit, or -1 for padding."""
        return np.where(steps < 0, -1, self.relation_ids[steps >> 1].astype(np.int64) * 2 + (steps & 1))

    def get_step_starts(self, steps: np.ndarray) -> np.ndarray:
        """Return the concept that each of `steps` leaves."""
        head, tail = unpack_pairs(self.endpoints[steps >> 1])
        return np.where(steps & 1, tail, head)

    def count_edge_characters(self, edges: np.ndarray) -> np.ndarray:
        """Return the total length of the head and tail names of each of `edges`."""
        heads, tails = map(self.concepts.take, unpack_pairs(self.endpoints[edges]))
        return pc.utf8_length(heads).to_numpy() + pc.utf8_length(tails).to_numpy()

    def get_triples(self, edges: np.ndarray) -> list[Triple | None]:
        """Return the triple of each index in `edges`, or None for the index -1."""
        unique_edges = np.unique(edges[edges >= 0])
        heads, tails = map(self.concepts.take, unpack_pairs(self.endpoints[unique_edges]))
        relations = [self.relations[relation_id] for relation_id in self.relation_ids[unique_edges]]
        triples = map(Triple, heads.to_pylist(), relations, tails.to_pylist(), strict=True)
        triple_by_edge = dict(zip(unique_edges.tolist(), triples, strict=True))
        return [triple_by_edge.get(edge) for edge in edges.tolist()]


def _encode_names(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Return the sorted distinct names of `column`, and each cell's index among them."""
    names = column.unique().sort()
    return names, pc.index_in(column, names).to_numpy()


def _drop_unused_names(names: pa.Array, ids: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Return those `names` that `ids` refer to, and the same references into them."""
    is_used = np.zeros(len(names), dtype=bool)
    is_used[ids] = True
    return names.filter(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[ids]


def load_graph(
    source: str, encoding: str = "auto", columns: str = "auto", names: str = "auto"
) -> Graph | None:
    """Load the graph `source`, which is a file path, `conceptnet` or `none`, indexing it on first use.

    `names` is the path of a table that names its identifiers, `auto` or `none`.
    """
    if source == "none":
        return None
    path = fetch_file(CONCEPTNET) if source == "conceptnet" else Path(source).expanduser()
    if not path.is_file():
        raise UserError(f"{path}: no such file. A graph is a file's path, conceptnet or none")
    mapping = parse_column_mapping(columns, EDGE_ROLES)
    names_digest = names if names in ("auto", "none") else _hash_names_file(Path(names).expanduser())
    cache_key = compute_fingerprint(
        FORMAT, _READER_REVISION, LEMMATISER, hash_file(path), encoding, mapping, names_digest
    )
    directory = get_home_directory() / "graphs" / cache_key
    if not directory.exists():
        with lock_path(directory):
            if not directory.exists():
                _write_index(path, directory, encoding, columns, names)
                pa.default_memory_pool().release_unused()
    return Graph.load(directory)


def _hash_names_file(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"names={path} is not a file, auto or none")
    return hash_file(path)


def _write_index(path: Path, directory: Path, encoding: str, columns: str, names: str) -> None:
    edge_file = read_edges(InputFile(path, encoding), columns)
    edges, aliases = name_edges(edge_file, path, names, encoding)
    try:
        graph = Graph.build(edges, from_conceptnet=edge_file.from_conceptnet, aliases=aliases)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    with write_atomically(directory) as temp_directory:
        graph.save(temp_directory)
