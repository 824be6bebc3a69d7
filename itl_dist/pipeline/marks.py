"""Marks on the rows of a source, by which a fit or a scoring keeps some and leaves others."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itl_dist.records import Array
from itl_dist.rows import Source


@dataclass(frozen=True)
class Marked:
    """Keeps the rows for which a boolean column is true."""

    column: str

    def __call__(self, table: pa.Table) -> Array:
        return np.asarray(table[self.column].to_numpy())


@dataclass(frozen=True)
class MarkedSource:
    """A `Source` with some more boolean columns, which the driver holds as bits."""

    source: Source
    marks: dict[str, pa.Array]
    fingerprint: str

    @property
    def rows(self) -> int:
        """See `Source`."""
        return self.source.rows

    @property
    def columns(self) -> list[str]:
        """See `Source`."""
        return [*self.source.columns, *self.marks]

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        """See `Source`."""
        read = self.source.reader(start, stop, [it for it in columns if it not in self.marks])
        rows = np.arange(start, stop)  # A pickled slice would carry the whole column.
        marks = {it: self.marks[it].take(rows) for it in columns if it in self.marks}
        return functools.partial(_read, read, marks, columns)


def _read(read: Callable[[], pa.Table], marks: dict[str, pa.Array], columns: list[str]) -> pa.Table:
    table = read()
    for name, values in marks.items():
        table = table.append_column(name, values)
    return table.select(columns)
