"""Sets of row numbers, as compressed bitmaps, and the rows of a table that they select."""

import array

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64 as RowSet

from itl_dist._util.records import Array

__all__ = ["RowSet", "row_set", "take"]


def row_set(positions: Array) -> RowSet:
    """The rows with these numbers."""
    rows = RowSet(array.array("Q", positions.astype(np.uint64).tobytes()))
    rows.run_optimize()
    return rows


def take(table: pa.Table, rows: RowSet) -> pa.Table:
    """These rows, from a table that starts at the first of them and ends at the last."""
    if len(rows) >= len(table):
        return table
    flags = np.zeros(len(table), bool)
    flags[np.asarray(rows.to_array(), np.int64) - rows.min()] = True
    return table.filter(flags)
