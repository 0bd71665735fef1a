"""Normalisation of concept names, which decides which cells of a graph file name the same concept."""

from collections import defaultdict

import pyarrow as pa

from .arrays import pc


def collapse_whitespace(names: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join(pc.utf8_split_whitespace(pc.utf8_trim_whitespace(names)), " ")


def resolve_concept_names(
    heads: pa.ChunkedArray, tails: pa.ChunkedArray
) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Return `heads` and `tails` in lower case, except where case distinguishes two concepts (CO, Co)."""
    columns = [
        collapse_whitespace(pc.replace_substring(pc.utf8_normalize(column, "NFC"), "_", " "))
        for column in (heads, tails)
    ]
    lowered = [pc.utf8_lower(column) for column in columns]
    if columns[0].equals(lowered[0]) and columns[1].equals(lowered[1]):
        return lowered[0], lowered[1]
    cased_names = _find_case_sensitive_names(columns[0].unique(), columns[1].unique())
    heads = pc.if_else(pc.is_in(columns[0], cased_names), columns[0], lowered[0])
    tails = pc.if_else(pc.is_in(columns[1], cased_names), columns[1], lowered[1])
    return heads, tails


def _find_case_sensitive_names(heads: pa.Array, tails: pa.Array) -> pa.Array:
    """Return the spellings, of the distinct `heads` and `tails`, that must keep their case."""
    spellings = pa.concat_arrays([heads, tails]).unique()
    lowered = pc.utf8_lower(spellings)
    counts = lowered.value_counts()
    is_ambiguous = pc.is_in(lowered, counts.field("values").filter(pc.greater(counts.field("counts"), 1)))
    ambiguous = spellings.filter(is_ambiguous)
    homographs = defaultdict(set)
    for spelling, lower in zip(ambiguous.to_pylist(), lowered.filter(is_ambiguous).to_pylist(), strict=True):
        homographs[lower].add(spelling)
    column_names = [set(column.filter(pc.is_in(column, ambiguous)).to_pylist()) for column in (heads, tails)]

    def is_column_convention(group: set[str]) -> bool:
        # Users often capitalise only the first column: "Bee, lives in, hive" and "Hive, has, bee".
        if any(len(group & names) > 1 for names in column_names):
            return False
        return len({tuple(word[0].lower() + word[1:] for word in name.split()) for name in group}) == 1

    cased_groups = [group for group in homographs.values() if not is_column_convention(group)]
    return pa.array([name for group in cased_groups for name in group], pa.string())
