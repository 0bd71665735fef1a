"""Readers that parse a graph file into a table of edges: head, relation, tail and weight."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv

from ...infra.console import ProgressBar
from ...infra.errors import UserError
from ..data.cells import FormattedNumber, get_cell_text, make_row_error
from ..data.column_names import (
    EDGE_ROLES,
    ColumnMapping,
    find_mapped_column,
    get_header_names,
    match_synonyms,
    parse_column_mapping,
    suggest_mapping,
)
from ..data.tables import (
    MAX_HEADER_ROW,
    HeaderError,
    NumberedRows,
    get_format_suffix,
    is_delimited,
    is_table,
    iter_samples,
    read_headerless_rows,
    read_table,
    report_ignored_columns,
)
from ..data.text_files import InputFile
from .arrays import pc

EDGE_SCHEMA = pa.schema(
    {"head": pa.string(), "relation": pa.string(), "tail": pa.string(), "weight": pa.float64()}
)
MAX_EDGES = 50_000_000
RDF_SUFFIXES = (".nt", ".nq", ".ttl")
_TRIPLE_COLUMNS = EDGE_ROLES[:3]
# An edge takes five times the memory as Python objects that it takes in Arrow.
_BATCH_SIZE = 2**16

_CONCEPTNET_ROW = re.compile(rb"/a/\[[^\t]*\t/r/")
_WEIGHT = re.compile(r"[+-]?[0-9.][0-9.,eE+-]*")
# What a header would not call a column: UsedFor, _hypernym, /film/genre, P31 or an IRI.
_RELATION_IDENTIFIER = re.compile(r"^[/_<]|://|^P\d+$|[a-z][A-Z]")
# The 17 relations into which QA-GNN's preprocessing merges ConceptNet's.
_QAGNN_RELATIONS = frozenset(
    {"antonym", "atlocation", "capableof", "causes", "createdby", "desires", "hascontext", "hasproperty"}
    | {"hassubevent", "isa", "madeof", "notcapableof", "notdesires", "partof", "receivesaction"}
    | {"relatedto", "usedfor"}
)


@dataclass
class EdgeFile:
    """The content of a graph file, with its identifiers as they are written."""

    edges: pa.Table
    from_conceptnet: bool = False
    # The file's column for each role, if it has a header.
    columns: Mapping[str, str] = field(default_factory=dict)
    # KGTK's label cell of each identifier.
    labels: Mapping[str, str] = field(default_factory=dict)
    is_rdf: bool = False

    @property
    def is_kgtk(self) -> bool:
        return self.columns.get("head") == "node1"

    @property
    def has_literals(self) -> bool:
        return self.is_rdf or self.is_kgtk


def read_edges(file: InputFile, columns: str = "auto", max_rows: int | None = None) -> EdgeFile:
    """Return the unnormalised edges of `file`, or its first `max_rows`."""
    path = file.path
    if get_format_suffix(path) in RDF_SUFFIXES:
        from .rdf_files import iter_rdf_edges

        return EdgeFile(_build_edge_table(path, islice(iter_rdf_edges(file), max_rows)), is_rdf=True)
    mapping = parse_column_mapping(columns, EDGE_ROLES)
    try:
        with pa.input_stream(path) as stream:
            prefix = stream.read(2**16).removeprefix(b"\xef\xbb\xbf")
        if _CONCEPTNET_ROW.match(prefix):
            return EdgeFile(_read_conceptnet_dump(path, max_rows), from_conceptnet=True)
        if not mapping and _is_qagnn(prefix):
            return EdgeFile(_read_qagnn(file)[:max_rows], from_conceptnet=True)
    except (pa.ArrowInvalid, OSError) as error:
        raise UserError(f"{path}: {error}") from error
    if not mapping and (layout := _find_headerless_layout(file)):
        edge_file = _parse_edges(path, islice(read_headerless_rows(file, *layout), max_rows), mapping)
        if not edge_file.from_conceptnet:
            _check_relation_column(path, edge_file.edges)
        edge_file.columns = {}
        return edge_file
    try:
        rows = read_table(file, get_header_names(_TRIPLE_COLUMNS, mapping))
        return _parse_edges(path, islice(rows, max_rows), mapping)
    except HeaderError as error:
        advice = _suggest_edge_mapping(error.names, {})
        raise UserError(f"{error}. If it has no header, add one. {advice}") from None


def _find_headerless_layout(file: InputFile) -> tuple[Sequence[str], str] | None:
    """Return the column roles and the delimiter of `file`, if its first row is an edge."""
    has_other_suffix = not is_table(file.path)
    if not (has_other_suffix or is_delimited(file)):
        return None
    # Names hold commas more often than tabs or bars.
    for delimiter, records in sorted(iter_samples(file), key=lambda sample: sample[0] in ",;"):
        first, *others = ([cell.strip() for cell in cells] for cells in records)
        first = first[:-1] if len(first) > 3 and not first[-1] else first
        is_weighted = len(first) == 4 and bool(_WEIGHT.fullmatch(first[3]))
        if not (is_weighted or len(first) == 3):
            continue
        if first[0].startswith("/r/") and first[1].startswith("/c/"):
            return ("relation", "head", "tail", "weight"), delimiter
        if is_weighted and delimiter == "\t":
            return EDGE_ROLES, delimiter
        # A title may be above the header, and concatenated files repeat theirs.
        header_rows = [first, *others[:MAX_HEADER_ROW]] if delimiter in ",;" else [first]
        if any(map(_is_edge_header, header_rows)):
            return None
        relations = [row[1] for row in others if len(row) > 2 and row != first]
        are_identifiers = all(map(_RELATION_IDENTIFIER.search, [first[1], *relations[:2]]))
        if first[1] and (first[1].lower() in map(str.lower, relations) or are_identifiers):
            return EDGE_ROLES, delimiter
    return None


def _is_edge_header(cells: Sequence[str]) -> bool:
    return all(match_synonyms(cells, role) for role in ("head", "tail"))


def _is_qagnn(prefix: bytes) -> bool:
    """Return whether most rows of `prefix` have a QA-GNN relation in column 1, and fewer in column 2."""
    lines = prefix.decode("ascii", "replace").lower().splitlines()
    rows = [line.split("\t") for line in lines if "\t" in line]
    if not (rows and len(rows[0]) == 4 and _WEIGHT.fullmatch(rows[0][3])):
        return False
    first_count = sum(row[0] in _QAGNN_RELATIONS for row in rows)
    second_count = sum(row[1] in _QAGNN_RELATIONS for row in rows)
    return first_count > max(second_count, len(rows) / 2)


def _check_relation_column(path: Path, edges: pa.Table) -> None:
    """Raise if the relations of the headerless file `path` appear to be outside its second column."""
    distinct = {name: edges[name].unique().to_pylist() for name in _TRIPLE_COLUMNS}
    has_qagnn_relations = {
        name: 2 * sum(value.lower() in _QAGNN_RELATIONS for value in values) > len(values)
        for name, values in distinct.items()
    }
    if has_qagnn_relations["relation"]:
        return
    for name, column_number in (("head", 1), ("tail", 3)):
        # In a short file, counts are weaker evidence than relations such as _hypernym beside plain names.
        if all(map(_RELATION_IDENTIFIER.search, distinct["relation"])) and not (
            has_qagnn_relations[name] or any(map(_RELATION_IDENTIFIER.search, distinct[name]))
        ):
            continue
        # A graph has far fewer relations than concepts.
        if has_qagnn_relations[name] or 2 * len(distinct[name]) <= len(distinct["relation"]):
            cause = (
                "the file has no header, and its relations may be in "
                f"column 2 ({distinct['relation'][0]!r}) or "
                f"column {column_number} ({distinct[name][0]!r}). Add a header that names the columns "
                "head, relation, tail and weight in the file's order"
            )
            raise make_row_error(path, 1, cause)


def _open_tsv(
    source: Path | pa.NativeFile, columns: list[str], types: dict[str, pa.DataType]
) -> csv.CSVStreamingReader:
    return csv.open_csv(
        source,
        # Without threads, Arrow's errors include the row number. Decompression still runs ahead of parsing.
        csv.ReadOptions(column_names=columns, block_size=2**22, use_threads=False),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
    )


def _extract_group(column: pa.Array, pattern: str) -> pa.Array:
    return pc.struct_field(pc.extract_regex(column, pattern), 0)


def _read_conceptnet_dump(path: Path, max_rows: int | None) -> pa.Table:
    """Read the edges between English concepts from the ConceptNet dump `path`, without sense suffixes."""
    columns = ["uri", "relation", "head", "tail", "details"]
    batches = []
    # Columns stay binary until filtered: 90% of the rows are dropped, and need no UTF-8 validation.
    with (
        _open_tsv(path, columns, dict.fromkeys(columns[1:], pa.binary())) as blocks,
        ProgressBar(f"Indexing {path.name}", None, "rows") as progress_bar,
    ):
        for block in blocks:
            progress_bar.update(len(block))
            is_english = [pc.starts_with(block[column], "/c/en/") for column in ("head", "tail")]
            rows = block.filter(pc.and_(*is_english))
            weight = _extract_group(rows["details"], r'"weight": ?(?P<weight>[0-9.eE+-]+)').cast(pa.string())
            edges = {
                "head": _extract_group(rows["head"], "^/c/en/(?P<name>[^/]*)"),
                "relation": pc.binary_slice(rows["relation"], len("/r/"), 2**30),
                "tail": _extract_group(rows["tail"], "^/c/en/(?P<name>[^/]*)"),
                "weight": weight.fill_null("1"),
            }
            batches.append(pa.record_batch(edges).cast(EDGE_SCHEMA))
            if max_rows and sum(map(len, batches)) >= max_rows:
                break
    return pa.Table.from_batches(batches, EDGE_SCHEMA)[:max_rows]


def _read_qagnn(file: InputFile) -> pa.Table:
    types = dict(zip(EDGE_SCHEMA.names, EDGE_SCHEMA.types, strict=True))
    source = pa.BufferReader(file.utf8)
    with _open_tsv(source, ["relation", "head", "tail", "weight"], types) as blocks:
        return blocks.read_all().select(EDGE_SCHEMA.names)


def _parse_edges(path: Path, rows: NumberedRows, mapping: ColumnMapping) -> EdgeFile:
    labels: dict[str, str] = {}
    used_columns: dict[str, str] = {}
    ignored_names: dict[str, None] = {}

    def iter_edges() -> Iterator[tuple[str, str, str, float]]:
        names = None
        columns: list[str] = []
        label_columns: list[tuple[int, str]] = []
        for row_number, row in rows:
            try:
                # JSON objects and concatenated files may change their columns.
                if row.keys() != names:
                    names = row.keys()
                    roles = _assign_edge_roles([*names], mapping)
                    used_columns.update(roles)
                    columns = [roles.get(role, "") for role in EDGE_ROLES]
                    label_columns = [
                        (i, f"{c};label") for i, c in enumerate(columns[:3]) if f"{c};label" in row
                    ]
                    read_names = {*columns, *(name for _, name in label_columns)}
                    ignored_names.update(dict.fromkeys(name for name in names if name not in read_names))
                edge = _parse_edge(row, columns)
                for index, name in label_columns:
                    if label := get_cell_text(row[name], name):
                        labels.setdefault(str(edge[index]), label)
            except UserError as error:
                raise make_row_error(path, row_number, error) from None
            yield edge

    edges = _build_edge_table(path, iter_edges())
    report_ignored_columns(path, ignored_names)
    from_conceptnet = bool(pc.all(pc.starts_with(edges["relation"], "/r/")).as_py())
    return EdgeFile(edges, from_conceptnet, used_columns, labels)


def _assign_edge_roles(names: Sequence[str], mapping: ColumnMapping) -> dict[str, str]:
    """Return the one of the column `names` that has each role."""
    roles = {role: find_mapped_column(names, role, mapped_names[0]) for role, mapped_names in mapping.items()}
    unmapped_names = [name for name in names if name not in roles.values()]
    for role in EDGE_ROLES:
        if role not in roles and (matches := match_synonyms(unmapped_names, role)):
            roles[role] = matches[0]
    for role in _TRIPLE_COLUMNS:
        if role not in roles:
            raise UserError(
                f"an edge needs a {role}, and this has none. {_suggest_edge_mapping(names, roles)}"
            )
    return roles


def _suggest_edge_mapping(names: Sequence[str], roles: Mapping[str, str]) -> str:
    unused_names = (name for name in names if name not in roles.values())
    return suggest_mapping(
        names, {role: [roles.get(role) or next(unused_names, "COLUMN")] for role in _TRIPLE_COLUMNS}
    )


def _build_edge_table(path: Path, edges: Iterable[tuple[str, str, str, float]]) -> pa.Table:
    tables = [EDGE_SCHEMA.empty_table()]
    for batch in batched(edges, _BATCH_SIZE, strict=False):
        tables.append(pa.table([*zip(*batch, strict=True)], schema=EDGE_SCHEMA))
        if sum(map(len, tables)) > MAX_EDGES:
            raise UserError(f"{path} has more than {MAX_EDGES:,} edges, which is the limit")
    return pa.concat_tables(tables)


def _parse_edge(row: dict[str, Any], columns: Sequence[str]) -> tuple[str, str, str, float]:
    head = _parse_name(row[columns[0]], "head")
    relation = _parse_name(row[columns[1]], "relation")
    tail = _parse_name(row[columns[2]], "tail")
    if isinstance(weight_cell := row.get(columns[3]), FormattedNumber):
        return head, relation, tail, float(weight_cell.value)
    weight_text = get_cell_text(weight_cell, "weight")
    try:
        # A comma is a decimal comma: weights are confidences, which have no thousands separator.
        weight = float(weight_text.replace(",", ".") or 1)
    except ValueError:
        weight = math.nan
    if not math.isfinite(weight):
        raise UserError(f"the weight {weight_text!r} is not a number")
    return head, relation, tail, weight


def _parse_name(cell: Any, role: str) -> str:
    text = get_cell_text(cell, role)
    if not text.strip("_ "):
        raise UserError(f"an edge needs a {role}, and this has none")
    return text
