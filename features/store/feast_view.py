"""Rows that Feast serves as one feature view."""

import warnings
from collections.abc import Sequence
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
from feast import FeatureStore
from feast.types import Bytes, from_feast_to_pyarrow_type

from ...infra.errors import UserError
from ...infra.files import check_format, lock_path
from . import feast_definitions as definitions
from .feast_repository import (
    connect_feature_store,
    get_repository_path,
    translate_store_errors,
    write_repository,
)
from .row_store import ParquetRowStore, order_by_keys

# The format is part of each view's name, so rows of another format are never read as this one.
# A view's format number is the revision of the analyzer that produced its rows.
FORMAT = 2
# Rows never expire. A query as of now would miss rows from a machine whose clock is ahead.
AS_OF = datetime(2200, 1, 1, tzinfo=UTC)


class FeastView(ParquetRowStore):
    def __init__(self, kind: str, fingerprint: str, view_format: int = FORMAT) -> None:
        """Open the view of `kind`, a key of `KINDS`, whose rows depend only on `fingerprint`."""
        self.view_name = f"{kind}_v{view_format}_{fingerprint}"
        self._entity, fields = definitions.KINDS[kind]
        self.feature_refs = [f"{self.view_name}:{field.name}" for field in fields]
        columns = {
            field.name: pa.binary() if field.dtype == Bytes else from_feast_to_pyarrow_type(field.dtype)
            for field in fields
        }
        super().__init__(get_repository_path() / "data" / self.view_name, columns)
        for directory in self.directory.parent.glob(f"{kind}_v*_{fingerprint}"):
            check_format(int(directory.name.split("_")[1][1:]), FORMAT, directory)

    def read_offline(self, keys: Sequence[str]) -> pa.Table:
        """Read the rows of `keys` from Feast's offline store, which returns nulls for a missing key."""
        entity_frame = pd.DataFrame({"key": list(dict.fromkeys(keys)), "event_timestamp": AS_OF})
        feast = self.register()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Ibis's use of DuckDB.
            rows = feast.get_historical_features(entity_frame, self.feature_refs).to_arrow()
        rows = rows.select(self.schema.names).cast(self.schema)
        if missing_count := len(entity_frame) - len(rows) + rows.column(1).null_count:
            message = f"The feature store lacks {missing_count:,} rows of {self.view_name}"
            raise UserError(f"{message}. Run `mvp features` again")
        return order_by_keys(rows, keys)  # The offline store does not preserve order.

    def register(self) -> FeatureStore:
        """Update the repository and its registry, whose paths are stale after MVP_HOME has moved."""
        with lock_path(get_repository_path() / "registry"), translate_store_errors():
            write_repository()
            feast = connect_feature_store()
            feast.apply([self._entity, definitions.build_feature_view(self.directory)])
        return feast
