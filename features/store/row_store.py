"""Keyed rows in a directory of Parquet files. Each row is computed once and never changed."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from ...infra.console import ProgressBar
from ...infra.files import compute_fingerprint, lock_path, write_atomically
from ..graph.arrays import pc


class ParquetRowStore:
    def __init__(self, directory: Path, columns: dict[str, pa.DataType]) -> None:
        self.directory = directory
        self.schema = pa.schema({"key": pa.string()} | columns)

    def fill_missing(
        self,
        keys: Sequence[str],
        compute_rows: Callable[[list[str]], Sequence[Sequence[Any]]],
        description: str,
        batch_size: int,
        validate: Callable[[pa.Table], object] | None = None,
        *,
        all_or_nothing: bool = False,
    ) -> int:
        """Compute and store the rows of those `keys` that have none, and return their count.

        `compute_rows` returns the other cells of each key in a batch. Each batch passes `validate` and is
        stored on its own, so that a killed run loses only one, unless `all_or_nothing` is set.
        """

        def compute_tables(missing_keys: list[str]) -> Iterator[pa.Table]:
            with ProgressBar(description, len(missing_keys)) as bar:
                for start in range(0, len(missing_keys), batch_size):
                    batch = missing_keys[start : start + batch_size]
                    yield pa.table([batch, *zip(*compute_rows(batch), strict=True)], schema=self.schema)
                    bar.update(len(batch))

        # Feast mishandles a duplicate key, so there is one writer at a time.
        with lock_path(self.directory):
            distinct_keys = pa.array(keys, pa.string()).unique()
            is_stored = pc.is_in(distinct_keys, self.read_all(["key"])["key"].combine_chunks())
            missing_keys = distinct_keys.filter(pc.invert(is_stored)).to_pylist()
            tables = compute_tables(missing_keys)
            for table in [pa.concat_tables(tables)] if all_or_nothing and missing_keys else tables:
                if validate:
                    validate(table)
                self._append(table)
        return len(missing_keys)

    def read_all(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Return `columns` of every stored row, in no particular order."""
        empty = self.schema.empty_table().select(columns or self.schema.names)
        files = map(parquet.ParquetFile, self.directory.glob("*.parquet"))
        return pa.concat_tables(
            [empty, *(file.read(empty.column_names).cast(empty.schema) for file in files)]
        )

    def read_table(self, keys: Sequence[str]) -> pa.Table:
        """Return the row of each of `keys`, in order."""
        return order_by_keys(self.read_all(), keys)

    def _append(self, table: pa.Table) -> None:
        path = self.directory / f"{compute_fingerprint(table['key'][0].as_py())}.parquet"
        table = table.append_column("stored_at", pa.repeat(datetime.now(UTC), len(table)))
        with write_atomically(path) as temp_path:
            parquet.write_table(table, temp_path, compression="zstd")


def order_by_keys(rows: pa.Table, keys: Sequence[str]) -> pa.Table:
    return rows.take(pc.index_in(pa.array(keys, pa.string()), rows["key"].combine_chunks()))
