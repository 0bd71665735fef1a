"""Great Expectations checks of the resource base and the subgraphs, run before any row is stored."""

import pandas as pd
import pyarrow as pa
from great_expectations import expectations as expect

from ..graph.arrays import pc
from ..store.validation import expect_true, raise_on_critical_failure, run_suites


def check_resources(rows: pa.Table) -> None:
    cells = rows.drop_columns("scene_graph").to_pandas()
    is_complete = cells[["file", "source", "licence", "thumbnail"]].map(len).min(axis=1) > 0
    frame = pd.DataFrame({"name": cells["key"], "is_complete": is_complete | (cells["image"] == "")})
    expectations = [
        expect.ExpectColumnValuesToBeUnique(column="name", description="Keywords are unique"),
        expect_true("is_complete", "An image has its file, source and licence"),
    ]
    raise_on_critical_failure(run_suites({"keywords": (frame, expectations)}))


def check_subgraphs(rows: pa.Table, max_nodes: int) -> None:
    sizes = rows["size"].to_numpy()
    edges = rows["edges"].combine_chunks()
    row_index = pc.list_parent_indices(edges).to_numpy()[::3]
    endpoints = edges.flatten().to_numpy().reshape(-1, 3)[:, ::2]
    frame = pd.DataFrame({"name": rows["key"].to_pylist(), "size": sizes, "is_valid": True})
    frame.loc[row_index[((endpoints < 0) | (endpoints >= sizes[row_index, None])).any(1)], "is_valid"] = False
    expectations = [
        expect.ExpectColumnValuesToBeUnique(column="name", description="Keys are unique"),
        expect.ExpectColumnValuesToBeBetween(
            column="size", max_value=max_nodes, description=f"A subgraph has at most {max_nodes} nodes"
        ),
        expect_true("is_valid", "An edge joins two nodes of its subgraph"),
    ]
    raise_on_critical_failure(run_suites({"subgraphs": (frame, expectations)}))
