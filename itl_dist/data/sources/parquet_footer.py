"""What the end of a Parquet file says about its columns and row groups."""

import functools
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from itl_dist._util.errors import InputError
from itl_dist.data.sources.arrow_types import converted, readable
from itl_dist.data.sources.listing import File
from itl_dist.data.sources.parquet_pieces import open_parquet, parsed


@dataclass(frozen=True)
class Footer:
    """A file's column types and the sizes of its row groups. ``blank`` columns hold only nulls.

    ``ids`` names the column of each field id. ``int96`` columns hold instants, with no zone.
    """

    file: File
    types: dict[str, pa.DataType] = field(default_factory=dict)
    blank: frozenset[str] = frozenset()
    groups: tuple[int, ...] = ()
    ids: Mapping[int, str] = field(default_factory=dict)
    int96: frozenset[str] = frozenset()
    metadata: pq.FileMetaData | None = None

    @classmethod
    def read(cls, file: File) -> "Footer":
        """Read the end of a file. One of no bytes has no rows."""
        if not file.size:
            return cls(file)

        def metadata() -> tuple[pq.FileMetaData, pa.Schema]:
            with file.open(cache_type="none") as handle:
                reader = open_parquet(handle)
                return reader.metadata, reader.schema_arrow

        footer, schema = parsed(file, metadata)
        if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
            raise InputError(f"{file.name}: the column name {repeated[0]!r} is repeated")
        groups = [footer.row_group(k) for k in range(footer.num_row_groups)]
        leaves = [footer.schema.column(j) for j in range(footer.num_columns)]
        blank = frozenset(
            leaf.path
            for j, leaf in enumerate(leaves)
            if all(_only_nulls(group, j) for group in groups)
        )
        # pandas stores an index that has no name, such as that of filtered rows, as a column.
        types = {
            column.name: readable(column.type)
            for column in schema
            if not column.name.startswith("__index_level_")
        }
        ids = {
            int(number): column.name
            for column in schema
            if (number := (column.metadata or {}).get(b"PARQUET:field_id"))
        }
        int96 = frozenset(leaf.path for leaf in leaves if leaf.physical_type == "INT96")
        return cls(
            file, types, blank, tuple(group.num_rows for group in groups), ids, int96, footer
        )

    def bounds(self, name: str, group: int, dtype: pa.DataType) -> tuple[pa.Scalar, pa.Scalar]:
        """A column's least and greatest value in a row group, null if the file does not say."""
        if self.metadata is not None and name in self._leaves and name not in self.int96:
            statistics = self.metadata.row_group(group).column(self._leaves[name]).statistics
            # Python has no value for some bounds, such as a date after the year 9999.
            with suppress(pa.ArrowException, ValueError, OverflowError, TypeError):
                if statistics is not None and statistics.has_min_max:
                    stored = getattr(self.types[name], "value_type", self.types[name])
                    low, high = converted(pa.array([statistics.min, statistics.max], stored), dtype)
                    return low, high
        return pa.scalar(None, dtype), pa.scalar(None, dtype)

    @functools.cached_property
    def _leaves(self) -> Mapping[str, int]:
        """The position of each column whose stored order is that of the values as they are read."""
        leaves: Collection[pq.ColumnSchema] = list(self.metadata.schema) if self.metadata else []
        return {leaf.path: j for j, leaf in enumerate(leaves) if leaf.logical_type.type != "UUID"}


def _only_nulls(group: pq.RowGroupMetaData, column: int) -> bool:
    statistics = group.column(column).statistics
    return statistics is not None and statistics.null_count == group.num_rows
