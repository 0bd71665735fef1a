"""Reads the `dictionary` file, which lists the only concepts that may be linked."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ...infra.errors import UserError
from ..data.text_files import read_lines
from ..graph.arrays import pc
from ..graph.graph import Graph


def read_dictionary(path: Path, graph: Graph, encoding: str) -> list[int]:
    lines = read_lines(path, encoding=encoding)
    entries = pa.array([" ".join(line.lower().replace("_", " ").split()) for line in lines], pa.string())
    if not (concepts := find_concepts(graph, entries)):
        raise UserError(f"{path}: no line of this dictionary is a concept of the graph")
    return concepts


def find_concepts(graph: Graph, lower_case_names: pa.Array) -> list[int]:
    is_listed = pc.is_in(pc.utf8_lower(graph.concepts), lower_case_names)
    return np.flatnonzero(is_listed.to_numpy(zero_copy_only=False)).tolist()
