"""Parquet files as one table, whose columns are matched by name."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from itl_dist.errors import InputError


@dataclass(frozen=True)
class Piece:
    """Rows ``start`` to ``stop`` of one row group."""

    path: str
    group: int
    start: int
    stop: int


@dataclass(frozen=True)
class ParquetSource:
    """A `Source` over a frozen list of row groups."""

    pieces: tuple[Piece, ...]
    schema: pa.Schema

    @classmethod
    def open(cls, paths: Sequence[str]) -> "ParquetSource":
        """Read the files' footers."""
        pieces, schemas = [], []
        for path in paths:
            try:
                footer = pq.read_metadata(path)
            except pa.ArrowException as error:
                raise InputError(f"{path} is not a readable Parquet file: {error}") from None
            schemas.append(footer.schema.to_arrow_schema().remove_metadata())
            sizes = [footer.row_group(k).num_rows for k in range(footer.num_row_groups)]
            pieces += [Piece(path, k, 0, size) for k, size in enumerate(sizes) if size]
        return cls(tuple(pieces), pa.unify_schemas(schemas, promote_options="permissive"))

    @property
    def rows(self) -> int:
        """See `Source`."""
        return sum(piece.stop for piece in self.pieces)

    @property
    def columns(self) -> list[str]:
        """See `Source`."""
        return list(self.schema.names)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        """See `Source`."""
        firsts = np.cumsum([0, *(piece.stop for piece in self.pieces)]).tolist()
        pieces = [
            Piece(piece.path, piece.group, max(start - first, 0), min(stop - first, piece.stop))
            for piece, first in zip(self.pieces, firsts, strict=False)
            if first < stop and start < first + piece.stop
        ]
        return functools.partial(_read, pieces, pa.schema(map(self.schema.field, columns)))


def _read(pieces: Sequence[Piece], schema: pa.Schema) -> pa.Table:
    tables = [schema.empty_table()]
    for piece in pieces:
        with pq.ParquetFile(piece.path) as file:
            table = file.read_row_group(piece.group, schema.names, use_threads=False)
        tables.append(table.select(schema.names).cast(schema)[piece.start : piece.stop])
    return pa.concat_tables(tables)
